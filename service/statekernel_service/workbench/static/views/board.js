// A ledger's stages in columns by status, at any revision.
import { number } from "../data/format.js";
import { useRevision } from "../data/live.js";
import { linkTo } from "../data/route.js";
import { Badge, Empty } from "../parts/notices.js";
import { When } from "../parts/sections.js";
import { html, useState } from "../ui.js";
import { obstacle } from "./slider.js";

const EVENTS = ["approval", "blocked", "gate-report", "note", "stage-done", "stage-started"];
const STATUSES = ["pending", "running", "gated-failed", "blocked", "approved", "done"];

export const isLedger = ({ events }) => String(Object.keys(events).sort()) === String(EVENTS);

/** The first `step` of `entries`, and a button for more. */
function Some({ entries, step, each }) {
  const [most, setMost] = useState(step);
  return html`
    ${entries.slice(0, most).map(each)}
    ${entries.length > most &&
    html`<button class="quiet" onClick=${() => setMost(most + 50)}>${number(entries.length - most)} more</button>`}
  `;
}

function Stage({ name, stage: { items, lastGate, lastEvent }, route }) {
  const commits = linkTo({ ...route, view: "timeline", query: { text: `"stage":${JSON.stringify(name)}` } });
  const item = ([key, { status }]) => html`<p><span>${key}</span><${Badge} word=${status} /></p>`;
  return html`<article>
    <h3><a href=${commits}>${name}</a></h3>
    ${lastGate &&
    html`<p><span>Gate, exit ${lastGate.exitCode}</span><${Badge} word=${lastGate.ok ? "passed" : "failed"} /></p>`}
    <${Some} entries=${Object.entries(items ?? {})} step=${6} each=${item} />
    ${lastEvent && html`<small>${lastEvent.kind} · <${When} at=${lastEvent.ts} /></small>`}
  </article>`;
}

export function Board({ subject }) {
  const shown = useRevision(subject, subject.pinned);
  const blocked = obstacle(shown, subject);
  if (blocked) return blocked;
  const stages = Object.entries(shown.value.state.stages ?? {});
  if (!stages.length) return html`<${Empty} title="No stages">A stage appears with its first event.<//>`;
  const card = ([name, stage]) => html`<${Stage} key=${name} ...${{ name, stage }} route=${subject.route} />`;
  return html`<div class="board" aria-busy=${Boolean(shown.stale)}>
    ${STATUSES.map((status) => {
      const here = stages.filter(([, stage]) => stage.status === status);
      return html`<section aria-label=${status}>
        <h2><${Badge} word=${status} /><small>${number(here.length)}</small></h2>
        <${Some} entries=${here} step=${20} each=${card} />
      </section>`;
    })}
  </div>`;
}
