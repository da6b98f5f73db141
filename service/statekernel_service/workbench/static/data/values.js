// JSON values and pointers. Only own members count, so a key named `__proto__` is data.

/**
 * A number that JavaScript would write differently, such as `1.0` or one past 2^53, kept as its
 * text. There is one for each text, so `===` compares them, and `JSON.stringify` writes the text.
 */
class Numeral {
  constructor(text) {
    this.text = text;
    Object.freeze(this);
  }

  toString() {
    return this.text;
  }

  toJSON() {
    return JSON.rawJSON(this.text);
  }
}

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
export function mayRound(text) {
  for (const [, number] of text.matchAll(DOUBTFUL)) if (!isPlain(number)) return true;
  return false;
}

/** `JSON.parse`, except that every number keeps its text. A reviver is slow, and seldom needed. */
export const parseJson = (text) => JSON.parse(text, mayRound(text) ? keepingText : undefined);

const keepingText = (_key, value, context) =>
  typeof value === "number" && context ? numberFrom(context.source) : value;

export const printJson = (value, indent) => JSON.stringify(value, null, indent);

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
