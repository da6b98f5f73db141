// JSON values and pointers. Only own members count, so a key named `__proto__` is data.
import { Numeral, parseNumbers } from "../../statekernel-json.js";

export { printJson } from "../../statekernel-json.js";

// A number that JavaScript would write differently, such as `1.0` or one past 2^53, is kept as its
// text. There is one Numeral for each text, so `===` compares them.
const numerals = new Map();
const unused = new FinalizationRegistry((text) => numerals.get(text)?.deref() || numerals.delete(text));
const isPlain = (text) => String(Number(text)) === text;

/** The value of a JSON number's text. `String` gives the text back. */
export function numberFrom(text) {
  if (isPlain(text)) return Number(text);
  const known = numerals.get(text)?.deref();
  if (known) return known;
  const numeral = new Numeral(text);
  numerals.set(text, new WeakRef(numeral));
  unused.register(numeral, text);
  return numeral;
}

// Every number but a short whole one. It also matches inside strings, which only costs time.
const DOUBTFUL = /(?:^|[:,[])\s*(-0|-?\d+[.eE][\d.eE+-]+|-?\d{16,})(?=\s*(?:[,\]}]|$))/g;

/** Whether some JSON may have a number that `JSON.parse` would change. */
function mayRound(text) {
  for (const [, number] of text.matchAll(DOUBTFUL)) if (!isPlain(number)) return true;
  return false;
}

/** `JSON.parse`, except that every number keeps its text. */
export const parseJson = (text) => (mayRound(text) ? parseNumbers(text, numberFrom) : JSON.parse(text));

/** One of null, boolean, number, string, array and object. */
export function typeOf(value) {
  if (value === null) return "null";
  if (value instanceof Numeral) return "number";
  return Array.isArray(value) ? "array" : typeof value;
}

export const isContainer = (value) =>
  typeof value === "object" && value !== null && !(value instanceof Numeral);
export const isRecord = (value) => isContainer(value) && !Array.isArray(value);
export const memberOf = (value, key) =>
  isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined;

export const pointerTo = (parent, key) =>
  `${parent}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;

export const keysIn = (pointer) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
