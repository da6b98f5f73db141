// What an instance still has to do, and who still has to read it.
import { client } from "../data/api.js";
import { brief, number } from "../data/format.js";
import { useLoad } from "../data/loading.js";
import { mayManage } from "../data/rights.js";
import { Dialog } from "../parts/dialog.js";
import { Badge, Failure } from "../parts/notices.js";
import { Card, Table, When } from "../parts/sections.js";
import { html, useState } from "../ui.js";

const payloadOf = ({ payload, error }) =>
  html`<code class="payload">${brief(payload, 300)}</code>${error && html`<small class="fault">${error}</small>`}`;
const PAYLOAD = ["Payload", payloadOf, "wide"];
const STATUS = ["Status", (row) => html`<${Badge} word=${row.status} />`];
const DUE = ["Due", (row) => html`<${When} at=${row.due_at} />`, "figure"];

export function Effects({ rows, more = [] }) {
  const columns = [
    ["Name", (row) => html`<b title=${row.id}>${row.name}</b>`],
    STATUS,
    PAYLOAD,
    ["Attempts", (row) => `${row.attempt} of ${row.attempts}`, "figure"],
    DUE,
  ];
  return html`<${Table} columns=${[...columns, ...more]} rows=${rows} rowKey="id" empty="No effect is pending." />`;
}

export function Timers({ rows, more = [] }) {
  const columns = [["Event", (row) => html`<b title=${row.id}>${row.event}</b>`], STATUS, PAYLOAD, DUE];
  return html`<${Table} columns=${[...columns, ...more]} rows=${rows} rowKey="id" empty="No timer is pending." />`;
}

export function Work({ subject: { path, info, session } }) {
  const [asking, setAsking] = useState(undefined);
  const load = () => Promise.all(["work", "consumers"].map((p) => client.request("GET", `${path}/${p}`)));
  const { value, error, reload } = useLoad(load, [path], { every: 1000 });
  if (!value) return html`<div class="sheet"><${Failure} error=${error} /></div>`;
  const [{ effects, timers, effect_count, timer_count, releasable_count }, { consumers }] = value;

  const button = (verb, title, text, ...request) => {
    const action = () => client.request(...request).then(reload);
    return html`<button onClick=${() => setAsking({ verb, title, action, children: html`<p>${text}</p>` })}>
      ${verb}
    </button>`;
  };
  const discard = (row) =>
    button(
      "Discard",
      `Discard ${row.name ?? row.event}?`,
      "It is removed for good, and the reducer is not told.",
      ...["POST", `${path}/work/discard`, { id: row.id }],
    );
  const release = button(
    "Release",
    "Release the held work?",
    "Held effects and timers will run, and what the reducer failed on is delivered again.",
    ...["POST", `${path}/work/release`, {}],
  );
  const remove = ({ name }) =>
    button(
      "Delete",
      `Delete ${name}?`,
      "Its place is forgotten, and pruning no longer waits for it.",
      ...["DELETE", `${path}/consumers/${encodeURIComponent(name)}`],
    );
  const actions = (cell) => (mayManage(session) ? [["", cell, "figure"]] : []);
  const readers = [
    ["Name", (row) => html`<b>${row.name}</b>`, "wide"],
    ["Revision", (row) => number(row.revision), "figure"],
    ["Behind by", (row) => number(row.lag), "figure"],
    ["Acknowledged", (row) => html`<${When} at=${row.acked_at} />`, "figure"],
    ...actions(remove),
  ];
  const more = actions(discard);
  const share = (rows, all) => (rows.length < all ? `The earliest ${rows.length} of ${number(all)}` : all);
  return html`<div class="sheet">
    <${Failure} error=${error} />
    ${releasable_count > 0 &&
    html`<div class="banner warn"><span>Some work is held or has failed, and waits to be released.</span>${mayManage(session) && release}</div>`}
    <${Card} title="Effects" note=${share(effects, effect_count)}><${Effects} rows=${effects} more=${more} /><//>
    <${Card}
      title="Timers"
      note="${share(timers, timer_count)}${info.timers === "worker" ? "" : " · fired only by the next write"}"
    >
      <${Timers} rows=${timers} more=${more} />
    <//>
    <${Card} title="Consumers" note=${consumers.length}>
      <${Table} columns=${readers} rows=${consumers} rowKey="name" empty="No consumer has been opened." />
    <//>
    ${asking && html`<${Dialog} ...${asking} onClose=${() => setAsking(undefined)} />`}
  </div>`;
}
