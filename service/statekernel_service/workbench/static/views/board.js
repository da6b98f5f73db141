// A ledger's stages in columns by status, at any revision.
import { get } from "../data/api.js";
import { clip, number } from "../data/format.js";
import { useRevisions } from "../data/live.js";
import { useLoad } from "../data/loading.js";
import { linkTo } from "../data/route.js";
import { pointerTo } from "../data/values.js";
import { Badge, Empty } from "../parts/notices.js";
import { Some, When } from "../parts/sections.js";
import { html } from "../ui.js";
import { obstacle } from "./slider.js";

const EVENTS = ["approval", "blocked", "gate-report", "note", "stage-done", "stage-started"];
const STATUSES = ["pending", "running", "gated-failed", "blocked", "approved", "done"];

export const isLedger = ({ events }) => String(Object.keys(events).sort()) === String(EVENTS);

/** The state holds no reason, so it is taken from the last `blocked` event up to `revision`. */
async function reasonFor(path, revision, stage, item, signal) {
  const keys = item === undefined ? ["stages", stage] : ["stages", stage, "items", item];
  const asked = { path: keys.reduce(pointerTo, ""), newest_first: true, limit: 20 };
  for (let before = revision + 1; ; ) {
    const { changes, cursor } = await get(`${path}/changes`, { ...asked, before }, signal);
    const found = changes.find(
      ({ event, payload }) => event === "blocked" && payload.stage === stage && (payload.item ?? undefined) === item,
    );
    if (found || !changes.length) return found?.payload.payload.reason ?? "The commit with the reason is not kept.";
    before = cursor;
  }
}

function Reason({ path, revision, stage, item, since }) {
  const { value, error } = useLoad((signal) => reasonFor(path, revision, stage, item, signal), [since], { keep: true });
  return html`<small class="reason">${error?.message ?? clip(value ?? "…", 400)}</small>`;
}

function Stage({ name, stage, revision, subject: { route, path } }) {
  const { items, lastGate, lastEvent } = stage;
  const commits = linkTo({ ...route, view: "timeline", query: { touching: pointerTo("/stages", name) } });
  const reason = (of, item) =>
    of.status === "blocked" && html`<${Reason} ...${{ path, revision, item }} stage=${name} since=${of.lastEvent?.id} />`;
  const item = ([key, each]) => html`<p><span>${key}</span><${Badge} word=${each.status} /></p>${reason(each, key)}`;
  return html`<article>
    <h3><a href=${commits}>${name}</a></h3>
    ${reason(stage)}
    ${lastGate &&
    html`<p><span>Exit ${String(lastGate.exitCode)}</span><${Badge} word=${lastGate.ok ? "passed" : "failed"} /></p>`}
    <${Some} entries=${Object.entries(items ?? {})} step=${6} each=${item} />
    ${lastEvent && html`<small>${lastEvent.kind} · <${When} at=${lastEvent.ts} /></small>`}
  </article>`;
}

export function Board({ subject }) {
  const { store, pinned } = subject;
  const shown = useRevisions(subject, [pinned], (signal) => store.read({ revision: pinned, signal }));
  const blocked = obstacle(shown, subject);
  if (blocked) return blocked;
  const { state, revision } = shown.value;
  const stages = Object.entries(state.stages ?? {});
  if (!stages.length) return html`<${Empty} title="No stages">A stage appears with its first event.<//>`;
  const card = ([name, stage]) => html`<${Stage} key=${name} ...${{ name, stage, revision, subject }} />`;
  return html`<div class="board" aria-busy=${shown.stale}>
    ${STATUSES.map((status) => {
      const here = stages.filter(([, stage]) => stage.status === status);
      return html`<section aria-label=${status}>
        <h2><${Badge} word=${status} /><small>${number(here.length)}</small></h2>
        <${Some} entries=${here} step=${20} each=${card} />
      </section>`;
    })}
  </div>`;
}
