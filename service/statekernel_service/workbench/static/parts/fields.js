// A control for each kind of JSON Schema. What has no control, or does not fit its own, is
// edited as JSON, so the form always shows the whole of what it will send.
import { brief } from "../data/format.js";
import { blank, choicesOf, fits, resolved, typeName, variantsOf } from "../data/schema.js";
import { memberOf, parseJson, printJson } from "../data/values.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

/** `root` is the schema that references start from, and `label` is the value's path. */
export function Field(given) {
  const schema = resolved(given.schema, given.root);
  return html`<${controlFor(schema, given)} ...${given} schema=${schema} />`;
}

function controlFor(schema, { value, root }) {
  if (!fits(schema, value, root)) return Json;
  if (variantsOf(schema, root)) return Union;
  if (choicesOf(schema)) return Choice;
  if (schema.type === "object") return schema.properties ? Members : Entries;
  const controls = { array: Items, string: Text, boolean: Flag, integer: Figure, number: Figure };
  return schema.type === "null" ? () => null : (controls[schema.type] ?? Json);
}

/** Text that stands for a value. While it does not parse, its form cannot be sent. */
function useTyped(value, onChange, parse, print) {
  const [typed, setTyped] = useState({ value, text: print(value) });
  const ref = useRef(null);
  const shown = typed.value === value ? typed : { text: print(value) };
  useLayoutEffect(() => ref.current.setCustomValidity(shown.fault ?? ""), [shown.fault]);
  function onInput({ target: { value: text } }) {
    try {
      const parsed = parse(text);
      setTyped({ value: parsed, text });
      onChange(parsed);
    } catch (error) {
      setTyped({ value, text, fault: error.message });
    }
  }
  const fault = shown.fault && html`<small class="fault">${shown.fault}</small>`;
  return [{ ref, value: shown.text, onInput, spellcheck: false }, fault];
}

function parseTyped(text) {
  try {
    return parseJson(text);
  } catch (error) {
    const plain = error instanceof SyntaxError && !/^\s*[[{"]/.test(text);
    throw plain ? new Error('Enter JSON. Text goes in double quotes, like "this".') : error;
  }
}

export function Json({ label, value, onChange }) {
  const [input, fault] = useTyped(value, onChange, parseTyped, (v) => printJson(v, 2));
  const rows = Math.min(20, input.value.split("\n").length);
  return html`<textarea ...${input} aria-label=${label} rows=${rows} />${fault}`;
}

function Figure({ label, value, onChange, schema }) {
  const whole = schema.type === "integer";
  function parse(text) {
    const shape = whole ? /^-?(0|[1-9]\d*)$/ : /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
    if (!shape.test(text.trim())) throw new Error(`Enter a ${whole ? "whole " : ""}number.`);
    return parseJson(text);
  }
  const [input, fault] = useTyped(value, onChange, parse, String);
  return html`<input ...${input} class="figure" aria-label=${label} />${fault}`;
}

const Text = ({ label, value, onChange }) =>
  html`<textarea
    class="text"
    rows="1"
    aria-label=${label}
    value=${value}
    onInput=${(event) => onChange(event.target.value)}
  />`;

const Flag = (props) => html`<${Choice} ...${props} schema=${{ enum: [false, true] }} />`;

const Pick = ({ label, names, index, onPick }) =>
  html`<select aria-label=${label} onChange=${(event) => onPick(event.target.selectedIndex)}>
    ${names.map((name, at) => html`<option selected=${at === index}>${name}</option>`)}
  </select>`;

function Choice({ label, value, onChange, schema }) {
  const choices = choicesOf(schema);
  const onPick = (index) => onChange(choices[index]);
  return html`<${Pick} ...${{ label, onPick }} names=${choices.map(String)} index=${choices.indexOf(value)} />`;
}

function Union(props) {
  const { label, value, onChange, schema, root } = props;
  const variants = variantsOf(schema, root);
  const [picked, setPicked] = useState(-1);
  const suits = (variant) => variant && fits(variant, value, root);
  const index = suits(variants[picked]) ? picked : variants.findIndex(suits);
  function onPick(at) {
    setPicked(at);
    onChange(blank(variants[at], root));
  }
  const names = variants.map((variant) => typeName(variant, root));
  return html`<div class="union">
    <${Pick} ...${{ names, index, onPick }} label="Type of ${label}" />
    <${Field} key=${index} ...${props} schema=${variants[index]} />
  </div>`;
}

function Members({ label, value, onChange, schema, root }) {
  const members = Object.entries(schema.properties).map(([key, given]) => {
    const [member, held] = [resolved(given, root), memberOf(value, key)];
    const path = label ? `${label}.${key}` : key;
    const set = (next) => onChange({ ...value, [key]: next });
    const { [key]: _, ...without } = value;
    const optional = !schema.required?.includes(key) || held === undefined;
    // A union's tag has one possible value, which its choice of type already shows.
    if (!optional && choicesOf(member)?.length === 1) return null;
    const absent = "default" in member ? `Default: ${brief(member.default)}` : "Left out";
    return html`<div class="member" key=${key}>
      <label>
        ${optional &&
        html`<input
          type="checkbox"
          aria-label="Include ${path}"
          checked=${held !== undefined}
          onChange=${() => (held === undefined ? set(blank(member, root)) : onChange(without))}
        />`}
        <code>${key}</code><small>${typeName(member, root)}</small>
      </label>
      <div>
        ${held === undefined
          ? html`<span class="absent">${absent}</span>`
          : html`<${Field} label=${path} schema=${member} root=${root} value=${held} onChange=${set} />`}
        ${member.description && html`<small>${member.description}</small>`}
      </div>
    </div>`;
  });
  return html`<div class="members">
    ${members.length ? members : html`<span class="absent">There is nothing to fill in.</span>`}
  </div>`;
}

const Remove = ({ label, onClick }) =>
  html`<button type="button" class="quiet" aria-label="Remove ${label}" onClick=${onClick}>✕</button>`;

const Add = ({ label, onClick }) =>
  html`<button type="button" aria-label="Add to ${label}" onClick=${onClick}>Add</button>`;

function Items({ label, value, onChange, schema, root }) {
  const fixed = schema.prefixItems ?? [];
  const grows = schema.items !== false && value.length < (schema.maxItems ?? Infinity);
  return html`<div class="items">
    ${value.map(
      (item, at) => html`<div class="item">
        <${Field}
          label="${label}.${at}"
          schema=${fixed[at] ?? schema.items}
          root=${root}
          value=${item}
          onChange=${(next) => onChange(value.with(at, next))}
        />
        ${at >= fixed.length &&
        html`<${Remove} label="${label}.${at}" onClick=${() => onChange(value.toSpliced(at, 1))} />`}
      </div>`,
    )}
    ${grows &&
    html`<${Add} label=${label} onClick=${() => onChange([...value, blank(schema.items, root)])} />`}
  </div>`;
}

function Key({ label, value, taken, onChange }) {
  function parse(text) {
    if (text !== value && taken.includes(text)) throw new Error("This key is already in use.");
    return text;
  }
  const [input, fault] = useTyped(value, onChange, parse, String);
  return html`<input ...${input} class="figure" aria-label=${label} placeholder="key" />${fault}`;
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
  const add = () => set([...entries, ["", blank(schema.additionalProperties, root)]]);
  return html`<div class="items">
    ${entries.map(
      ([key, item], at) => html`<div class="item">
        <${Key}
          label="Key ${at} of ${label}"
          value=${key}
          taken=${keys}
          onChange=${(next) => set(entries.with(at, [next, item]))}
        />
        <${Field}
          label="${label}.${key}"
          schema=${schema.additionalProperties}
          root=${root}
          value=${item}
          onChange=${(next) => set(entries.with(at, [key, next]))}
        />
        <${Remove} label="${label}.${key}" onClick=${() => set(entries.toSpliced(at, 1))} />
      </div>`,
    )}
    ${!keys.includes("") && html`<${Add} label=${label} onClick=${add} />`}
  </div>`;
}
