// What differs between any two revisions.
import { difference } from "../data/difference.js";
import { number } from "../data/format.js";
import { useRevision } from "../data/live.js";
import { revisionIn, setQuery } from "../data/route.js";
import { Changes } from "../parts/changes.js";
import { Empty } from "../parts/notices.js";
import { html, useEffect, useMemo } from "../ui.js";
import { obstacle, RevisionInput } from "./slider.js";

export function Diff({ subject }) {
  const { route, pinned, head, oldest } = subject;
  const to = pinned ?? head.revision;
  const named = revisionIn(route.query.from);
  const from = named ?? Math.max(oldest, to - 1);
  // The start stays where it was put, while the end follows the slider or the head.
  useEffect(() => {
    if (named === undefined) setQuery({ from }, { replace: true });
  }, [named]);
  const [before, after] = [useRevision(subject, from), useRevision(subject, pinned)];
  const blocked = obstacle(before, subject) ?? obstacle(after, subject);
  const busy = Boolean(before.stale || after.stale);
  const [older, newer] = [before.value?.state, after.value?.state];
  const changes = useMemo(
    () => (blocked ? [] : difference(older, newer)),
    [older, newer, Boolean(blocked)],
  );
  const total = (kind) =>
    html`<span class="total ${kind}">
      ${number(changes.filter((change) => change.kind === kind).length)} ${kind}
    </span>`;
  const same = html`<${Empty} title="No difference">The state is the same at both revisions.<//>`;
  return html`<section class="inspector" aria-busy=${busy} data-revision=${before.value?.revision}>
    <header>
      <label>From <${RevisionInput} label="From revision" revision=${from} member="from" /></label>
      <label>to <${RevisionInput} label="To revision" revision=${to} member="rev" /></label>
      <button onClick=${() => setQuery({ from: to, rev: from })}>Swap</button>
      <span class="note">${!blocked && ["added", "changed", "removed"].map(total)}</span>
    </header>
    ${blocked ?? (changes.length ? html`<${Changes} name="Differences" changes=${changes} />` : same)}
  </section>`;
}
