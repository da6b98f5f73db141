// One instance: its live head, and the views that look at it.
import { client, pathOf } from "../data/api.js";
import { bytes, clock, number } from "../data/format.js";
import { useHead } from "../data/live.js";
import { useLoad } from "../data/loading.js";
import { mayManage, maySend } from "../data/rights.js";
import { linkTo, revisionIn } from "../data/route.js";
import { useShortcuts } from "../data/shortcuts.js";
import { Badge, Banner, Durability, Empty, Failure } from "../parts/notices.js";
import { html, useEffect, useState } from "../ui.js";
import { Board, isLedger } from "./board.js";
import { Details } from "./details.js";
import { Diff } from "./diff.js";
import { Dispatch } from "./dispatch.js";
import { Fork } from "./fork.js";
import { Inspector } from "./inspector.js";
import { hasQueries, Queries } from "./queries.js";
import { Slider } from "./slider.js";
import { Timeline } from "./timeline.js";
import { Work } from "./work.js";

const History = ({ subject }) =>
  html`<div class="split">
    <${Timeline} subject=${subject} /><${Inspector} subject=${subject} />
  </div>`;

const VIEWS = [
  { view: "timeline", title: "Timeline", Body: History, travels: true },
  { view: "diff", title: "Diff", Body: Diff, travels: true },
  { view: "dispatch", title: "Dispatch", Body: Dispatch, sends: true },
  { view: "queries", title: "Queries", Body: Queries, travels: true, suits: hasQueries },
  { view: "work", title: "Work", Body: Work },
  { view: "details", title: "Details", Body: Details },
  { view: "board", title: "Board", Body: Board, travels: true, suits: isLedger },
];

export function Instance({ route, definition, session }) {
  const path = pathOf(route.state, route.instance);
  const load = () => client.request("GET", `${path}/info`);
  const { value: info, error, reload } = useLoad(load, [path], { every: 2000 });
  if (info) return html`<${Opened} ...${{ route, definition, session, path, info, error, reload }} />`;
  return error
    ? html`<${Empty} title=${error.slow ? "No answer yet" : "This instance cannot be opened"}><${Failure} error=${error} /><//>`
    : html`<${Empty} title="Loading…" />`;
}

function Replaced({ replaced: { at, revision, deleted }, head }) {
  const [dismissed, setDismissed] = useState(false);
  if (dismissed) return null;
  return html`<${Banner} tone="warn">
    <span>
      <b>This instance was ${deleted ? "deleted" : "replaced"}</b>${` at ${clock(at)}, when its head was revision ${number(revision)}. `}
      ${head.revision > 0 && "What you see now is another history, whose revisions may have the same numbers."}
    </span>
    <button onClick=${() => setDismissed(true)}>Dismiss</button>
  <//>`;
}

/** `error` is that of the last look at the instance. A stream can stay open while no read is answered. */
function statusOf(head, error) {
  if (!head.connected) return "disconnected";
  if (error) return error.slow ? "no answer" : "failing";
  if (head.revision === 0) return head.replaced ? "deleted" : "no commits";
  return "live";
}

function Opened({ route, definition, session, path, info, error, reload }) {
  const store = client.store(route.state, route.instance);
  const head = useHead(store);
  // Another history has another oldest revision.
  useEffect(() => {
    if (head.epoch) reload();
  }, [head.epoch, head.revision === 0]);
  const [forkAt, setForkAt] = useState(undefined);
  const views = VIEWS.filter(({ suits }) => suits?.(definition) ?? true);
  const offered = views.filter(({ sends }) => !sends || maySend(definition));
  const { Body, travels } = views.find(({ view }) => view === route.view) ?? {};
  const ready = head.revision !== undefined;
  const pinned = revisionIn(route.query.rev);
  const oldest = Math.min(info.oldest, head.revision);
  const status = statusOf(head, error);
  const subject = { route, definition, session, path, info, store, head, status, oldest, pinned };
  const shown = (travels ? pinned : undefined) ?? head.revision;
  // Revision 0 has no commit to copy.
  const forkable = ready && shown > 0;
  const fork = () => forkable && setForkAt(shown);
  // Diff starts afresh at each visit, from the revision before the one that is shown.
  const linkOf = (view) => linkTo({ ...route, view }, view === route.view ? {} : { from: undefined });
  useShortcuts({
    ...Object.fromEntries(offered.map(({ view }, at) => [at + 1, () => (location.hash = linkOf(view))])),
    ...(mayManage(session) && { f: fork }),
  });

  const waiting = head.error ? "The state could not be read yet" : "Loading…";
  return html`
    <header class="top">
      <h1><a href=${linkTo({ state: route.state })}>${route.state}</a><i>/</i>${route.instance}</h1>
      <span class="note">
        ${ready && html`<${Badge} word=${status} />`}
        ${!info.durable && html`<${Durability} durable=${false} />`}
        <span>${info.lifetime} · ${bytes(info.size)}</span>
      </span>
      ${mayManage(session) && html`<button disabled=${!forkable} onClick=${fork}>Fork from here</button>`}
      ${session.read_only && html`<${Badge} word="read-only" />`}
    </header>
    <nav class="tabs" aria-label="Views">
      ${offered.map(
        ({ view, title }) =>
          html`<a href=${linkOf(view)} aria-current=${view === route.view}>${title}</a>`,
      )}
    </nav>
    ${head.replaced && html`<${Replaced} key=${head.replaced.at} replaced=${head.replaced} head=${head} />`}
    ${info.degraded.map((fault) => html`<${Banner} tone="warn"><b>Degraded.</b> ${fault}<//>`)}
    ${(head.error ?? error)?.code !== "unavailable" && html`<${Failure} error=${head.error ?? error} />`}
    ${!Body && html`<${Empty} title="No such view">Choose one of those above.<//>`}
    ${Body && (ready ? html`<${Body} subject=${subject} />` : html`<${Empty} title=${waiting} />`)}
    ${ready && travels && html`<${Slider} subject=${subject} />`}
    ${forkAt !== undefined &&
    html`<${Fork} subject=${subject} revision=${forkAt} onClose=${() => setForkAt(undefined)} />`}
  `;
}
