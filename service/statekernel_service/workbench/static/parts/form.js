// A form for one of several schemas, and the place for what comes of sending it.
import { html, useLayoutEffect, useRef, useState } from "../ui.js";
import { Field, Slot } from "./fields.js";
import { Json, Pick } from "./inputs.js";

/**
 * `choice` is the `{ label, names, name, onPick }` of the schema, and `draft` has the `value` and
 * whether it is shown `raw`. The children are the buttons, of which Enter presses the first.
 */
export function SchemaForm({ choice, description, schema, rawLabel, draft, onSubmit, onEdit, children }) {
  const { label, names, name } = choice;
  const [picked, setPicked] = useState(undefined);
  const [clears, setClears] = useState(0);
  function onPick(index, settled) {
    setPicked(settled && names[index]);
    choice.onPick(names[index]);
  }
  function onChange(value) {
    draft.update({ value });
    onEdit?.();
  }
  function clear() {
    draft.discard();
    setClears(clears + 1);
    onEdit?.();
  }
  const switchRaw = ({ target }) => target.form.reportValidity() && draft.update({ raw: !draft.raw });
  function submit(event) {
    event.preventDefault();
    onSubmit(event.submitter?.value);
  }
  function onKeyDown({ key, ctrlKey, metaKey, target, currentTarget }) {
    if (key === "Enter" && (ctrlKey || metaKey) && !target.matches("button")) currentTarget.requestSubmit();
    if (key === "Escape") target.blur();
  }
  const field = { schema, onChange, root: schema, value: draft.value };
  // With a tabindex, a click beside a control leaves the focus in the form, where keys are no shortcuts.
  return html`<form class="card" tabindex="-1" onSubmit=${submit} onKeyDown=${onKeyDown}>
    <header>
      <${Pick} ...${{ label, names, onPick }} index=${names.indexOf(name)} />
      <button type="button" class="quiet" onClick=${clear}>Clear</button>
      <button type="button" aria-pressed=${Boolean(draft.raw)} onClick=${switchRaw}>Raw JSON</button>
    </header>
    <${Slot} key="${name} ${clears}" class="fields" fresh=${picked === name}>
      ${description && html`<p>${description}</p>`}
      ${draft.raw ? html`<${Json} ...${field} label=${rawLabel} />` : html`<${Field} ...${field} label="" />`}
    <//>
    <footer>${children}</footer>
  </form>`;
}

/** Scrolls into sight whenever there is other `news`. */
export function Outcome({ news, children }) {
  const box = useRef(null);
  useLayoutEffect(() => {
    if (news) box.current.scrollIntoView({ block: "nearest" });
  }, [news]);
  return html`<div class="outcome" ref=${box}>${children}</div>`;
}
