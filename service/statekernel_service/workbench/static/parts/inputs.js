// The controls for single values. Each takes a `label`, a `value`, `onChange` and its `schema`.
import { isUnparsed, unparsed } from "../data/draft.js";
import { choicesOf, exampleOf, formatOf } from "../data/schema.js";
import { isContainer, numberFrom, parseJson, printJson, typeOf } from "../data/values.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

/** The properties of an input whose form cannot be sent while it has a `fault`, and the message. */
function useFault(fault) {
  const ref = useRef(null);
  useLayoutEffect(() => ref.current.setCustomValidity(fault ?? ""), [fault]);
  const input = { ref, spellcheck: false, autocomplete: "off", "aria-invalid": Boolean(fault) };
  return [input, fault && html`<small class="fault">${fault}</small>`];
}

/** Text that stands for a value of `type`. It is left as it was typed. */
function useTyped({ value, onChange }, type, parse) {
  const [typed, setTyped] = useState({});
  const shown = isUnparsed(value) ? value : typed.value === value ? typed : { text: printJson(value, 2) };
  const [input, fault] = useFault(shown.fault);
  function onInput({ target: { value: text } }) {
    let next;
    try {
      next = parse(text);
    } catch (error) {
      next = unparsed(type, text, error.message);
    }
    setTyped({ value: next, text });
    onChange(next);
  }
  return [{ ...input, value: shown.text, onInput }, fault];
}

function parseAny(text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw /^\s*[[{"]/.test(text) ? error : new Error('Enter JSON. Text goes in double quotes, like "this".');
  }
}

const digitsOf = (number) => String(number).replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

/** Names the first of `floats` that has more digits than a float can hold. */
function Rounding({ floats }) {
  const first = floats.find((number) => digitsOf(number) !== digitsOf(Number(number)));
  return first && html`<small class="caution">A float holds ${String(first)} as ${Number(first)}.</small>`;
}

function floatsIn(value) {
  if (isContainer(value)) return Object.values(value).flatMap(floatsIn);
  return typeOf(value) === "number" && /[.e]/i.test(value) ? [value] : [];
}

const rowsFor = (text) => Math.min(20, text.split("\n").length);

export function Json(props) {
  const [input, fault] = useTyped(props, undefined, parseAny);
  return html`<div class="control">
    <textarea ...${input} aria-label=${props.label} rows=${rowsFor(input.value)} />
    ${fault}<${Rounding} floats=${floatsIn(props.value)} />
  </div>`;
}

export function Figure(props) {
  const { label, value, schema } = props;
  const whole = schema.type === "integer";
  function parse(text) {
    const shape = whole ? /^-?(0|[1-9]\d*)$/ : /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
    if (!shape.test(text.trim())) throw new Error(`Enter a ${whole ? "whole " : ""}number.`);
    return numberFrom(text.trim());
  }
  const [input, fault] = useTyped(props, schema.type, parse);
  return html`<div class="control">
    <input ...${input} class="figure" aria-label=${label} />
    ${fault}<${Rounding} floats=${whole || fault ? [] : [value]} />
  </div>`;
}

/** A key of a mapping. One that is `taken` stays in the input, as the mapping cannot hold it. */
export function Key({ label, value, taken, onChange }) {
  const [refused, setRefused] = useState(undefined);
  const [input, fault] = useFault(refused === undefined ? undefined : "This key is already in use.");
  function onInput({ target: { value: text } }) {
    const free = text === value || !taken.includes(text);
    setRefused(free ? undefined : text);
    if (free) onChange(text);
  }
  return html`<div class="control name">
    <input ...${{ ...input, onInput }} value=${refused ?? value} aria-label=${label} placeholder="key" />${fault}
  </div>`;
}

/** The offset of this browser's time zone at a local time, as in +01:00. */
const offsetAt = (local) => new Date(local).toTimeString().replace(/.*GMT([+-]\d\d)(\d\d).*/, "$1:$2");

// For each format: the input's type, how much of the text it shows, and the text for its value.
const PICKERS = new Map([
  ["date", ["date", 10, (day) => day]],
  ["time", ["time", 5, (time, zoned) => `${time}:00${zoned ? offsetAt(Date.now()) : ""}`]],
  ["date-time", ["datetime-local", 16, (time, zoned) => `${time}:00${zoned ? offsetAt(time) : ""}`]],
]);

/** The browser's picker. Its own input is not shown, as that has no room for an offset. */
function Picker({ label, value, onChange, schema }) {
  const [type, length, print] = PICKERS.get(formatOf(schema));
  const native = useRef(null);
  const zoned = /(Z|[+-]\d\d:\d\d)$/.test(exampleOf(schema));
  const pick = ({ target }) => onChange(target.value && print(target.value, zoned));
  return html`<span class="picker">
    <button type="button" aria-label="Pick ${label}" onClick=${() => native.current.showPicker()}>Pick…</button>
    <input ref=${native} type=${type} value=${value.slice(0, length)} onInput=${pick} tabindex="-1" aria-hidden="true" />
  </span>`;
}

export function Text(props) {
  const { label, value, onChange, schema } = props;
  const [format, example] = [formatOf(schema), exampleOf(schema)];
  const input = { value, "aria-label": label, onInput: (event) => onChange(event.target.value) };
  return html`<div class="control">
    ${format
      ? html`<input ...${input} class=${format === "decimal" ? "figure" : "line"} spellcheck=${false} autocomplete="off" />`
      : html`<textarea ...${input} class="text" rows=${rowsFor(value)} />`}
    ${PICKERS.has(format) && html`<${Picker} ...${props} />`}
    ${typeof example === "string" && html`<small>Such as ${example}</small>`}
  </div>`;
}

/** `onPick(index, settled)`. Arrow keys pick each name that they pass, so theirs is not settled. */
export function Pick({ label, names, index, onPick }) {
  const byKeys = useRef(false);
  return html`<select
    aria-label=${label}
    onKeyDown=${() => (byKeys.current = true)}
    onPointerDown=${() => (byKeys.current = false)}
    onChange=${(event) => onPick(event.target.selectedIndex, !byKeys.current)}
  >
    ${names.map((name, at) => html`<option selected=${at === index}>${name}</option>`)}
  </select>`;
}

export function Choice({ label, value, onChange, schema }) {
  const choices = choicesOf(schema) ?? [false, true];
  const allText = choices.every((choice) => typeof choice === "string");
  const names = allText ? choices : choices.map((choice) => printJson(choice));
  const onPick = (index) => onChange(choices[index]);
  return html`<${Pick} ...${{ label, names, onPick }} index=${choices.indexOf(value)} />`;
}
