// A form for any event, to see what it would do and to commit it.
import { client } from "../data/api.js";
import { useDraft } from "../data/draft.js";
import { number } from "../data/format.js";
import { useAction } from "../data/loading.js";
import { linkTo, setQuery } from "../data/route.js";
import { blank } from "../data/schema.js";
import { printJson } from "../data/values.js";
import { Button } from "../parts/button.js";
import { Patch } from "../parts/changes.js";
import { Outcome, SchemaForm } from "../parts/form.js";
import { Banner, Empty, Failure } from "../parts/notices.js";
import { Card } from "../parts/sections.js";
import { Tree } from "../parts/tree.js";
import { html, useLayoutEffect } from "../ui.js";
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

function EventForm({ subject: { store, path, route, definition }, event }) {
  const schema = definition.events[event];
  // Beside the payload: `seen`, the last preview's head, which guards every dispatch while `exact` is
  // on; and `unsure`, a dispatch whose answer was lost.
  const draft = useDraft(`${path} event ${event}`, () => ({ value: blank(schema, schema) }));
  const { value: payload, seen, exact, unsure } = draft;
  const { run, clear, busy, error, value } = useAction();
  useLayoutEffect(clear, [event]);
  const preview = value?.payload === payload ? value.preview : undefined;

  async function look() {
    const answer = await client.request("POST", `${path}/preview`, { event, payload });
    draft.update({ seen: answer.cursor });
    return { payload, preview: answer };
  }
  async function commit() {
    // After a lost answer the same payload goes under the same key, so it cannot commit twice.
    const text = printJson(payload);
    const key = unsure?.text === text ? unsure.key : undefined;
    try {
      const receipt = await store.dispatch(event, payload, { key, expectedRevision: exact ? seen : undefined });
      draft.update({ unsure: undefined });
      return { receipt };
    } catch (failure) {
      if (failure.code === "outcome-unknown") draft.update({ unsure: { text, key: failure.key } });
      throw failure;
    }
  }
  const onSubmit = (button) => busy || run(button === "dispatch" ? commit : look);
  const choice = { label: "Event", names: definition.may_send, name: event, onPick: (send) => setQuery({ send }) };
  const form = { choice, schema, draft, onSubmit, onEdit: clear, description: schema.description };
  return html`<div class="compose">
    <${SchemaForm} ...${form} rawLabel="Payload as JSON">
      ${seen &&
      html`<label title="Since the last preview">
        <input type="checkbox" checked=${Boolean(exact)} onChange=${() => draft.update({ exact: !exact })} />
        Only if the head has not moved
      </label>`}
      <${Button} off=${busy}>Preview<//>
      <${Button} class="primary" value="dispatch" once off=${busy}>Dispatch<//>
    <//>
    <${Outcome} news=${error ?? value}>
      <${Failure} error=${error} />
      ${preview && html`<${Previewed} ...${{ path, preview }} />`}
      ${value?.receipt && html`<${Committed} receipt=${value.receipt} route=${route} />`}
      ${!error && !preview && !value?.receipt &&
      html`<${Empty} title=${busy ? "Sending…" : "Nothing sent yet"}>
        A preview runs the reducer on the head and shows its patch, reply, effects and timers.
      <//>`}
    <//>
  </div>`;
}

export function Dispatch({ subject }) {
  if (subject.session.read_only) {
    return html`<${Empty} title="This session is read-only">
      To send events, run <code>statekernel open</code> with a token that may write.
    <//>`;
  }
  const events = subject.definition.may_send;
  const event = events.find((name) => name === subject.route.query.send) ?? events[0];
  if (!event) return html`<${Empty} title="There is no event here that the role ${subject.session.role} may send" />`;
  return html`<div class="sheet"><${EventForm} ...${{ subject, event }} /></div>`;
}
