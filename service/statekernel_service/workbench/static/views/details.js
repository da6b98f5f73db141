// Where an instance lives, how it stands, and the definition that it follows.
import { bytes, counted, number } from "../data/format.js";
import { Durability } from "../parts/notices.js";
import { Card, Facts } from "../parts/sections.js";
import { Tree } from "../parts/tree.js";
import { html, useMemo } from "../ui.js";

const TIMERS = { worker: "Fired by the worker when due", "next-write": "Fired only by the next write" };

export function Details({ subject: { info, definition } }) {
  const { opening } = info;
  const { budgets, schema, events, queries } = definition;
  const schemas = useMemo(() => ({ state: schema, events, queries }), [definition]);
  const storage = {
    Lifetime: html`${info.lifetime} <${Durability} durable=${info.durable} />`,
    Location: html`<code>${info.location}</code>`,
    "Chosen by": html`<code>${info.rule}</code>`,
    "Runtime id": html`<code>${info.runtime_id}</code>`,
    Timers: TIMERS[info.timers],
    Degraded: info.degraded.join("; ") || "Nothing",
  };
  const history = {
    Revisions: `${number(info.oldest)} to ${number(info.revision)}`,
    Cursor: html`<code>${info.cursor}</code>`,
    Version: `${info.version} stored, ${definition.version} served`,
    Size: `${bytes(info.size)} of ${bytes(budgets.state_bytes)}`,
    "Cost of opening": `The snapshot at ${number(opening.snapshot)} and ${counted(opening.commits, "commit")}: ${bytes(opening.bytes)}`,
    "Other budgets": `${bytes(budgets.event_bytes)} an event, ${number(budgets.pending_work)} pending, ${Number(budgets.seconds)} s a call`,
  };
  return html`<div class="sheet">
    <div class="pair">
      <${Card} title="Storage"><${Facts} facts=${storage} /><//>
      <${Card} title="History"><${Facts} facts=${history} /><//>
    </div>
    <${Card} title="Schemas"><${Tree} name="Schemas" value=${schemas} /><//>
  </div>`;
}
