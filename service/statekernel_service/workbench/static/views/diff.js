// What differs between any two revisions, a page at a time.
import { get } from "../data/api.js";
import { number } from "../data/format.js";
import { useRevisions } from "../data/live.js";
import { revisionIn, setQuery } from "../data/route.js";
import { Button } from "../parts/button.js";
import { Changes } from "../parts/changes.js";
import { Empty } from "../parts/notices.js";
import { html, useEffect, useState } from "../ui.js";
import { obstacle, RevisionInput } from "./slider.js";

export function Diff({ subject }) {
  const { route, path, pinned, head, oldest } = subject;
  const to = pinned ?? head.revision;
  const named = revisionIn(route.query.from);
  const from = named ?? Math.max(oldest, Math.min(to, head.revision) - 1);
  // The start stays where it was put, while the end follows the slider or the head.
  useEffect(() => {
    if (named === undefined) setQuery({ from }, { replace: true });
  }, [named]);
  // Pages differ in length, so the way back is through the offsets of those before.
  const span = `${head.epoch} ${from} ${pinned}`;
  const [turned, setTurned] = useState({});
  const offsets = turned.span === span ? turned.offsets : [0];
  const offset = offsets.at(-1);
  const read = async (signal) => ({ offset, ...(await get(`${path}/diff`, { from, to: pinned, offset }, signal)) });
  const shown = useRevisions(subject, [from, pinned], read, [offset]);
  const blocked = obstacle(shown, subject);
  const counts = Object.entries(blocked ? {} : shown.value.counts).filter(([kind, count]) => count || kind !== "reordered");
  const total = counts.reduce((sum, [, count]) => sum + count, 0);

  function page({ offset: start, differences }) {
    if (!total) return html`<${Empty} title="No difference">The state is the same at both revisions.<//>`;
    const end = start + differences.length;
    return html`
      <${Changes} key="${span} ${start}" name="Differences" changes=${differences} />
      ${differences.length < total &&
      html`<footer>
        <small>${`${number(Math.min(start + 1, end))}–${number(end)} of ${number(total)}`}</small>
        <${Button} off=${!offset} onClick=${() => setTurned({ span, offsets: offsets.slice(0, -1) })}>Previous<//>
        <${Button} off=${shown.stale || end >= total} onClick=${() => setTurned({ span, offsets: [...offsets, end] })}>Next<//>
      </footer>`}
    `;
  }
  return html`<section class="inspector" aria-busy=${shown.stale} data-revision=${shown.value?.from}>
    <header>
      <label>From <${RevisionInput} label="From revision" revision=${from} member="from" /></label>
      <label>to <${RevisionInput} label="To revision" revision=${pinned ?? (shown.stale || blocked ? to : shown.value.to)} member="rev" /></label>
      <button onClick=${() => setQuery({ from: to, rev: from })}>Swap</button>
      <span class="note">${counts.map(([kind, count]) => html`<span class="total ${kind}">${number(count)} ${kind}</span>`)}</span>
    </header>
    ${blocked ?? page(shown.value)}
  </section>`;
}
