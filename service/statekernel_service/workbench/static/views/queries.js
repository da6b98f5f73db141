// A form for any of the definition's queries, and its answer: live, or at the slider's revision.
import { useDraft } from "../data/draft.js";
import { counted, number } from "../data/format.js";
import { useLoad } from "../data/loading.js";
import { setQuery } from "../data/route.js";
import { blank } from "../data/schema.js";
import { parseJson, printJson } from "../data/values.js";
import { Outcome, SchemaForm } from "../parts/form.js";
import { Badge, Banner, Empty, Failure } from "../parts/notices.js";
import { Records, recordsIn } from "../parts/records.js";
import { Card } from "../parts/sections.js";
import { Tree } from "../parts/tree.js";
import { html, useEffect, useLayoutEffect, useMemo, useState } from "../ui.js";

export const hasQueries = ({ queries }) => Object.keys(queries).length > 0;

/** The latest `{ value, connected, error }` for `args`, if there are any. */
function useLiveAnswer(store, name, args) {
  const question = useMemo(() => ({}), [store, name, args]);
  const [answer, setAnswer] = useState({});
  useEffect(() => {
    try {
      if (args) return store.watchQuery(name, args, (latest) => setAnswer({ ...latest, question }));
    } catch (error) {
      setAnswer({ error, question });
    }
  }, [question]);
  return answer.question === question ? answer : {};
}

function useAnswer({ store, head, pinned }, name, args) {
  const live = useLiveAnswer(store, name, pinned === undefined ? args : undefined);
  const load = (signal) => args && pinned !== undefined && store.query(name, args, { revision: pinned, signal });
  // The delay lets a drag pass over revisions without asking at each.
  const past = useLoad(load, [store, head.epoch, name, args, pinned], { delay: 30 });
  return pinned === undefined ? live : { value: past.value?.value, error: past.error };
}

function Result({ value, status }) {
  const [asTree, setAsTree] = useState(false);
  const records = useMemo(() => recordsIn(value), [value]);
  return html`<${Card}
    title="Result"
    note=${html`<${Badge} word=${status} />${Array.isArray(value) && html`<span>${counted(value.length, records ? "row" : "item")}</span>`}`}
    actions=${records && html`<button aria-pressed=${asTree} onClick=${() => setAsTree(!asTree)}>As a tree</button>`}
  >
    ${records && !asTree ? html`<${Records} ...${records} />` : html`<${Tree} name="Result" value=${value} />`}
  <//>`;
}

/** The arguments in the link. A query that needs none runs without being asked. */
function argumentsIn(text, schema) {
  try {
    return { args: text ? parseJson(text) : schema.required.length ? undefined : {} };
  } catch {
    return { fault: new Error("The arguments in this link are not JSON.") };
  }
}

export function Queries({ subject }) {
  const { definition, route, path, pinned } = subject;
  const names = Object.keys(definition.queries);
  const name = names.find((each) => each === route.query.query) ?? names[0];
  const { description, args: schema } = definition.queries[name];
  const linked = name === route.query.query ? route.query.args : undefined;
  const { args, fault } = useMemo(() => argumentsIn(linked, schema), [linked, schema]);
  const draft = useDraft(`${path} query ${name}`, () => ({ value: blank(schema, schema) }));
  const { value, connected, error = fault } = useAnswer(subject, name, args);

  const typed = printJson(draft.value);
  const edited = args && typed !== printJson(args);
  // A link's arguments fill the form once, and can then be edited.
  useLayoutEffect(() => {
    if (linked !== draft.linked) draft.update({ linked, ...(linked && edited && { value: args }) });
  }, [name, linked]);
  const [asked, setAsked] = useState(undefined);
  useLayoutEffect(() => setAsked(undefined), [name]);
  function run() {
    setAsked({});
    setQuery({ query: name, args: typed });
  }
  // A refusal replaces the last answer. While the worker is away, that stays and says so.
  const answered = value !== undefined && (!error || error.code === "unavailable");
  const status = pinned !== undefined ? `revision ${number(pinned)}` : connected ? subject.status : "disconnected";
  const choice = { label: "Query", names, name, onPick: (query) => setQuery({ query, args: "" }) };
  return html`<div class="sheet query">
    <${SchemaForm} ...${{ choice, description, schema, draft }} rawLabel="Arguments as JSON" onSubmit=${run}>
      <button class="primary">Run</button>
    <//>
    <${Outcome} news=${(answered || error) && asked}>
      ${edited && html`<${Banner} tone="warn">This is for the arguments that were last run. Press Run for the new ones.<//>`}
      ${answered
        ? html`<${Result} key=${name} ...${{ value, status }} />`
        : error
          ? html`<${Failure} error=${error} />`
          : html`<${Empty} title=${args ? "Running…" : "Nothing run yet"}>The result follows each commit.<//>`}
    <//>
  </div>`;
}
