// A form for any event, to see what it would do and to commit it.
import { client } from "../data/api.js";
import { number } from "../data/format.js";
import { useAction } from "../data/loading.js";
import { linkTo, setQuery } from "../data/route.js";
import { blank } from "../data/schema.js";
import { Patch } from "../parts/changes.js";
import { Field, Json } from "../parts/fields.js";
import { Banner, Empty, Failure } from "../parts/notices.js";
import { Card } from "../parts/sections.js";
import { Tree } from "../parts/tree.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";
import { Effects, Timers } from "./work.js";

const Reply = ({ reply }) =>
  reply != null && html`<${Card} title="Reply"><${Tree} name="Reply" value=${reply} /><//>`;

function Previewed({ path, preview: { cursor, skipped, patch, reply, effects, timers, cancelled } }) {
  return html`
    <${Banner} tone="info">
      <b>Preview.</b> ${skipped ? "The reducer would skip this event." : "Nothing is committed yet."}
    <//>
    <${Card} title="Patch"><${Patch} ...${{ patch, path }} revision=${cursor} /><//>
    <${Reply} reply=${reply} />
    ${effects.length > 0 && html`<${Card} title="Effects"><${Effects} rows=${effects} /><//>`}
    ${timers.length > 0 && html`<${Card} title="Timers"><${Timers} rows=${timers} /><//>`}
    ${cancelled.length > 0 &&
    html`<${Card} title="Cancelled timers"><p class="none">${cancelled.join(", ")}</p><//>`}
  `;
}

function Committed({ receipt: { skipped, revision, reply }, route }) {
  const link = linkTo({ ...route, view: "timeline", query: { rev: revision } });
  return html`
    ${skipped
      ? html`<${Banner} tone="info"><b>Skipped.</b> The reducer answered without a commit.<//>`
      : html`<${Banner} tone="good"><b>Committed</b> as <a href=${link}>revision ${number(revision)}</a>.<//>`}
    <${Reply} reply=${reply} />
  `;
}

function EventForm({ subject: { store, path, route, definition }, event, chosen }) {
  const schema = definition.events[event];
  const [payload, setPayload] = useState(() => blank(schema, schema));
  const [raw, setRaw] = useState(false);
  const [exact, setExact] = useState(false);
  // The last preview's head outlasts a refusal, so that a second try is guarded like the first.
  const [seen, setSeen] = useState(undefined);
  const [unsure, setUnsure] = useState(undefined);
  const { run, clear, busy, error, value } = useAction();
  const preview = value?.payload === payload ? value.preview : undefined;

  // Each event has a form of its own, so the focus is handed on from the one before.
  const picker = useRef(null);
  useLayoutEffect(() => {
    if (chosen.current) picker.current.focus();
    chosen.current = false;
  }, []);
  function choose({ target }) {
    chosen.current = true;
    setQuery({ send: target.value });
  }

  async function look() {
    const answer = await client.request("POST", `${path}/preview`, { event, payload });
    setSeen(answer.cursor);
    return { payload, preview: answer };
  }
  async function commit() {
    // After a lost answer the same payload goes under the same key, so it cannot commit twice.
    const key = unsure?.payload === payload ? unsure.key : undefined;
    const expectedRevision = exact ? seen : undefined;
    try {
      const receipt = await store.dispatch(event, payload, { key, expectedRevision });
      setUnsure(undefined);
      setSeen(undefined);
      return { receipt };
    } catch (failure) {
      if (failure.code === "outcome-unknown") setUnsure({ payload, key: failure.key });
      throw failure;
    }
  }
  function submit(sent) {
    sent.preventDefault();
    if (!busy) run(sent.submitter?.value === "dispatch" ? commit : look);
  }
  function onKeyDown({ key, ctrlKey, metaKey, currentTarget }) {
    if (key === "Enter" && (ctrlKey || metaKey)) currentTarget.requestSubmit();
  }
  function onChange(next) {
    setPayload(next);
    clear();
  }
  return html`<div class="compose">
    <form class="card" onSubmit=${submit} onKeyDown=${onKeyDown}>
      <header>
        <select aria-label="Event" ref=${picker} onChange=${choose}>
          ${definition.may_send.map(
            (name) => html`<option value=${name} selected=${name === event}>${name}</option>`,
          )}
        </select>
        <button type="button" aria-pressed=${raw} onClick=${(e) => e.target.form.reportValidity() && setRaw(!raw)}>
          Raw JSON
        </button>
      </header>
      <div class="fields">
        ${schema.description && html`<p>${schema.description}</p>`}
        ${raw
          ? html`<${Json} label="Payload as JSON" value=${payload} onChange=${onChange} />`
          : html`<${Field} label="" root=${schema} value=${payload} ...${{ schema, onChange }} />`}
      </div>
      <footer>
        ${seen &&
        html`<label>
          <input type="checkbox" checked=${exact} onChange=${() => setExact(!exact)} />
          Only if the head has not moved
        </label>`}
        <button aria-disabled=${busy}>Preview</button>
        <button class="primary" value="dispatch" aria-disabled=${busy}>Dispatch</button>
      </footer>
    </form>
    <div class="outcome">
      <${Failure} error=${error} />
      ${preview && html`<${Previewed} ...${{ path, preview }} />`}
      ${value?.receipt && html`<${Committed} receipt=${value.receipt} route=${route} />`}
      ${!error && !preview && !value?.receipt &&
      html`<${Empty} title=${busy ? "Sending…" : "Nothing sent yet"}>
        A preview runs the reducer on the head and shows its patch, reply, effects and timers.
      <//>`}
    </div>
  </div>`;
}

export function Dispatch({ subject }) {
  const chosen = useRef(false);
  if (subject.session.read_only) {
    return html`<${Empty} title="This session is read-only">
      To send events, run <code>statekernel open</code> with a token that may write.
    <//>`;
  }
  const events = subject.definition.may_send;
  const event = events.find((name) => name === subject.route.query.send) ?? events[0];
  if (!event) return html`<${Empty} title="There is no event here that the role ${subject.session.role} may send" />`;
  return html`<div class="sheet"><${EventForm} key=${event} ...${{ subject, event, chosen }} /></div>`;
}
