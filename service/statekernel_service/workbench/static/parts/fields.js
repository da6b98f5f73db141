// A control for each kind of JSON Schema. What has no control, or does not fit its own, is
// edited as JSON, so the form always shows the whole of what it will send.
import { brief } from "../data/format.js";
import { blank, blankVariant, choicesOf, fits, isTag, membersOf, resolved, typeName, variantsOf } from "../data/schema.js";
import { memberOf } from "../data/values.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";
import { Choice, Figure, Json, Key, Pick, Text } from "./inputs.js";

/** `root` is the schema that references start from, and `label` is the value's path. */
export function Field(given) {
  const schema = resolved(given.schema, given.root);
  // JSON stays JSON once its value fits, as another control would not have the focus.
  const asJson = useRef(false);
  asJson.current ||= !fits(schema, given.value, given.root);
  return html`<${asJson.current ? Json : controlFor(schema, given.root)} ...${given} schema=${schema} />`;
}

const Nothing = () => null;
const CONTROLS = { array: Items, string: Text, boolean: Choice, integer: Figure, number: Figure, null: Nothing };

function controlFor(schema, root) {
  if (variantsOf(schema, root)) return Union;
  if (choicesOf(schema)) return Choice;
  if (schema.type === "object") return schema.properties ? Members : Entries;
  return CONTROLS[schema.type] ?? Json;
}

/** Holds controls. If it is `fresh` when it appears, the first takes the focus, ready to be typed over. */
export function Slot({ fresh, ...props }) {
  const box = useRef(null);
  useLayoutEffect(() => {
    if (!fresh) return;
    const typed = box.current.querySelector("input:not([type]), textarea");
    (typed ?? box.current.querySelector("select, input, button"))?.focus();
    typed?.select();
  }, []);
  return html`<div ref=${box} ...${props} />`;
}

function Union(props) {
  const { label, value, onChange, schema, root } = props;
  const variants = variantsOf(schema, root);
  // A value may suit several types, so the one that is shown stays for as long as it suits.
  const picked = useRef({});
  const suits = (variant) => variant && fits(variant, value, root);
  if (!suits(variants[picked.current.index])) picked.current = { index: variants.findIndex(suits) };
  const [, setPicked] = useState(null);
  function onPick(index, fresh) {
    setPicked((picked.current = { index, fresh }));
    onChange(blankVariant(variants[index], variants, root));
  }
  const { index, fresh } = picked.current;
  const names = variants.map((variant) => typeName(variant, root));
  return html`<div class="union">
    <${Pick} ...${{ names, index, onPick }} label="Type of ${label}" />
    <${Slot} key=${index} class="variant" fresh=${fresh}><${Field} ...${props} schema=${variants[index]} /><//>
  </div>`;
}

function Members({ label, value, onChange, schema, root }) {
  const [included, setIncluded] = useState(undefined);
  const members = membersOf(schema, root).map(([key, member]) => {
    const held = memberOf(value, key);
    // The choice of type already shows a tag, and without it the value could be read as another type.
    if (isTag(member) && held !== undefined) return null;
    const path = label ? `${label}.${key}` : key;
    const set = (next) => onChange({ ...value, [key]: next });
    function toggle() {
      const { [key]: _, ...without } = value;
      setIncluded(key);
      if (held === undefined) set(blank(member, root));
      else onChange(without);
    }
    const optional = !schema.required?.includes(key) || held === undefined;
    const absent = "default" in member ? `Default: ${brief(member.default)}` : "Left out";
    return html`<div class="member" key=${key}>
      <label>
        ${optional &&
        html`<input type="checkbox" aria-label="Include ${path}" checked=${held !== undefined} onChange=${toggle} />`}
        <span><code>${key}</code><small>${typeName(member, root)}</small></span>
      </label>
      <${Slot} key=${held === undefined} fresh=${included === key}>
        ${held === undefined
          ? html`<span class="absent">${absent}</span>`
          : html`<${Field} label=${path} schema=${member} root=${root} value=${held} onChange=${set} />`}
        ${member.description && html`<small>${member.description}</small>`}
      <//>
    </div>`;
  });
  return html`<div class="members">
    ${members.some(Boolean) ? members : html`<span class="absent">There is nothing to fill in.</span>`}
  </div>`;
}

/**
 * `row(item, at)` gives an item's controls, and `nameOf(item, at)` its path. Each row has an identity,
 * so its controls go with it when another is removed. The first `fixed` cannot be removed.
 */
function Rows({ label, items, row, nameOf, fixed = 0, another, onChange }) {
  const box = useRef(null);
  const rows = useRef([]);
  rows.current = items.map((_, at) => rows.current[at] ?? { key: Symbol() });
  function add() {
    rows.current.push({ key: Symbol(), fresh: true });
    onChange([...items, another()]);
  }
  function remove(at) {
    box.current.focus({ preventScroll: true }); // Or it would leave the form with the button.
    rows.current.splice(at, 1);
    onChange(items.toSpliced(at, 1));
  }
  return html`<div class="items" ref=${box} tabindex="-1">
    ${items.map(
      (item, at) => html`<${Slot} class="item" ...${rows.current[at]}>
        ${row(item, at)}
        ${at >= fixed &&
        html`<button type="button" class="quiet" aria-label="Remove ${nameOf(item, at)}" onClick=${() => remove(at)}>✕</button>`}
      <//>`,
    )}
    ${another && html`<button type="button" aria-label="Add to ${label}" onClick=${add}>Add</button>`}
  </div>`;
}

function Items({ label, value, onChange, schema, root }) {
  const fixed = schema.prefixItems ?? [];
  const grows = schema.items !== false && value.length < (schema.maxItems ?? Infinity);
  const another = grows && (() => blank(schema.items, root));
  const nameOf = (_, at) => `${label}.${at}`;
  const row = (item, at) => html`<${Field}
    label=${nameOf(item, at)}
    schema=${fixed[at] ?? schema.items}
    root=${root}
    value=${item}
    onChange=${(next) => onChange(value.with(at, next))}
  />`;
  return html`<${Rows} ...${{ label, row, nameOf, another, onChange }} items=${value} fixed=${fixed.length} />`;
}

function Entries({ label, value, onChange, schema, root }) {
  // An object puts keys that look like numbers first, which would move a row as it is typed in.
  const [order, setOrder] = useState([]);
  const keys = [...new Set([...order, ...Object.keys(value)])].filter((k) => Object.hasOwn(value, k));
  const entries = keys.map((key) => [key, value[key]]);
  function set(next) {
    setOrder(next.map(([key]) => key));
    onChange(Object.fromEntries(next));
  }
  const another = !keys.includes("") && (() => ["", blank(schema.additionalProperties, root)]);
  const nameOf = ([key]) => `${label}.${key}`;
  const row = ([key, item], at) => html`
    <${Key} label="Key ${at} of ${label}" value=${key} taken=${keys} onChange=${(next) => set(entries.with(at, [next, item]))} />
    <${Field}
      label=${nameOf([key])}
      schema=${schema.additionalProperties}
      root=${root}
      value=${item}
      onChange=${(next) => set(entries.with(at, [key, next]))}
    />
  `;
  return html`<${Rows} ...${{ label, row, nameOf, another }} items=${entries} onChange=${set} />`;
}
