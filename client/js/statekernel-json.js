// JSON whose numbers keep their digits. It needs neither a reviver's source text nor JSON.rawJSON,
// which Node 20 and older browsers lack.

// A shorter integer is always exact. A match inside a string only costs time.
const LONG_INTEGER = /(?:^|[^\d."])\d{16}/;
const STRING_OR_NUMBER = /"[^"]*"|-?\d[\d.eE+-]*/g;

/** `JSON.parse`, except that an integer beyond `Number.MAX_SAFE_INTEGER` is a BigInt. */
export const parseJson = (text) => (LONG_INTEGER.test(text) ? parseNumbers(text, exactly) : JSON.parse(text));

function exactly(text) {
  const number = Number(text);
  return Number.isSafeInteger(number) || /[.eE]/.test(text) ? number : BigInt(text);
}

/** `JSON.parse`, except that each number is what `numberFrom` makes of its text. */
export function parseNumbers(text, numberFrom) {
  // The text is parsed a second time with its numbers in quotes, and the two are walked together.
  function merge(value, quoted) {
    if (typeof value === "number") return numberFrom(quoted);
    if (typeof value === "object" && value !== null) {
      for (const key of Object.keys(value)) value[key] = merge(value[key], quoted[key]);
    }
    return value;
  }
  const value = JSON.parse(text);
  const plainStrings = text.replaceAll("\\\\", "\\u005c").replaceAll('\\"', "\\u0022");
  const quoted = plainStrings.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`));
  return merge(value, JSON.parse(quoted));
}

/** A number that `printJson` writes as this text. */
export class Numeral {
  constructor(text) {
    this.text = text;
    Object.freeze(this);
  }

  toString() {
    return this.text;
  }

  toJSON() {
    return JSON.rawJSON?.(this.text) ?? Number(this.text);
  }
}

/** `JSON.stringify`, except that it writes a BigInt, and throws for what it would change silently. */
export function printJson(value, indent) {
  let mark;
  function replace(key, part) {
    // `part` is what any `toJSON` gave, and a program may have added one to BigInt.
    const given = this[key];
    const exact = typeof given === "bigint" || given instanceof Numeral ? given : part;
    if (typeof exact === "bigint" || exact instanceof Numeral) return `${(mark ??= randomHex())}${exact}`;
    if ((typeof part === "number" && !Number.isFinite(part)) || part instanceof Map || part instanceof Set) {
      throw new TypeError("JSON cannot hold a Map, a Set, NaN or Infinity");
    }
    return part;
  }
  const text = JSON.stringify(value, replace, indent);
  return mark ? text.replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1") : text;
}

// Not crypto.randomUUID, which a page on plain HTTP lacks.
export function randomHex() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
