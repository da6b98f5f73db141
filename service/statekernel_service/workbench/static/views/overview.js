// The worker at a glance: its activity, and the instances of every state or of one.
import { intervalsOf } from "../data/activity.js";
import { client, NAME_PATTERN, NAME_RULE, pathOf } from "../data/api.js";
import { bytes, counted, number } from "../data/format.js";
import { useLoad } from "../data/loading.js";
import { maySend } from "../data/rights.js";
import { linkTo } from "../data/route.js";
import { Button } from "../parts/button.js";
import { Chart } from "../parts/chart.js";
import { Badge, Durability, Empty, Failure } from "../parts/notices.js";
import { Card, Table, When } from "../parts/sections.js";
import { html, useState } from "../ui.js";

function Instances({ definition, limit }) {
  const { name: state, version, lifetime, durable, location: place } = definition;
  const [starts, setStarts] = useState([""]);
  const path = `${pathOf(state)}?limit=${limit}&after=${starts.at(-1)}`;
  const { value, error, stale } = useLoad(() => client.request("GET", path), [path], { every: 3000, keep: true });
  const whole = (cell) => (row) => (row.damage ? "–" : cell(row));
  const named = ({ instance, damage }) => html`
    <a href=${linkTo({ state, instance })}>${instance}</a>
    ${damage && html` <${Badge} word="damaged" /> <small>${damage}</small>`}
  `;
  const columns = [
    ["Instance", named, "wide"],
    ["Revision", whole((row) => number(row.revision)), "figure"],
    ["Version", whole((row) => row.version), "figure"],
    ["Size", whole((row) => bytes(row.size)), "figure"],
    ["Last commit", (row) => html`<${When} at=${row.updated_at} />`, "figure"],
  ];
  const first = linkTo({ state, instance: "default", view: "dispatch" });
  const empty = html`No instance has a commit yet. ${maySend(definition) && html`<a href=${first}>Dispatch the first event.</a>`}`;
  function open(event) {
    event.preventDefault();
    location.hash = linkTo({ state, instance: new FormData(event.target).get("instance") });
  }
  return html`<${Card}
    title=${html`<a href=${linkTo({ state })}>${state}</a>`}
    note=${html`<span title=${place}>v${version} · ${lifetime}</span> <${Durability} durable=${durable} />`}
    actions=${html`<form onSubmit=${open}>
      <input
        name="instance"
        aria-label="Open an instance of ${state}"
        placeholder="Open by name…"
        required
        pattern=${NAME_PATTERN}
        title=${NAME_RULE}
      />
    </form>`}
  >
    <${Failure} error=${error} />
    ${value
      ? html`<${Table} columns=${columns} rows=${value.instances} rowKey="instance" empty=${empty} />`
      : !error && html`<p class="none">Loading…</p>`}
    ${(value?.next || starts.length > 1) &&
    html`<footer>
      <${Button} off=${starts.length < 2} onClick=${() => setStarts(starts.slice(0, -1))}>Previous<//>
      <${Button} off=${stale || !value?.next} onClick=${() => setStarts([...starts, value.next])}>Next<//>
    </footer>`}
  <//>`;
}

export function Overview({ states, only, runtime, activity }) {
  const intervals = intervalsOf(activity, only?.name);
  return html`
    <header class="top">
      <h1>${only?.name ?? "Overview"}</h1>
      <span class="note">
        ${`Runtime ${runtime.runtime_id} · pid ${runtime.pid} · ${counted(runtime.subscribers, "subscriber")}`}
      </span>
    </header>
    <div class="sheet">
      <${Card} title="Activity" note="Writes through this worker, while this page is open">
        <div class="charts">
          <${Chart} title="Commit rate" unit="per second" intervals=${intervals} figure="rate" />
          <${Chart} title="Mean latency" unit="ms" intervals=${intervals} figure="latency" />
        </div>
      <//>
      ${(only ? [only] : states).map(
        (each) => html`<${Instances} key=${each.name} definition=${each} limit=${only ? 50 : 8} />`,
      )}
      ${!states.length &&
      html`<${Empty} title="No states">This worker serves no state that you may read.<//>`}
    </div>
  `;
}
