// JSON values and pointers. Only own members count, so a key named `__proto__` is data.

export const isContainer = (value) => typeof value === "object" && value !== null;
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

/** Parses what the worker sent, with a BigInt for each whole number that a Number would round. */
export function parseAnswer(text) {
  // A reviver is many times slower, and most answers have no number this long.
  if (!/(^|[:,[])\s*-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value,
  );
}

export const printJson = (value, indent) =>
  JSON.stringify(value, (_key, part) => (typeof part === "bigint" ? JSON.rawJSON(part) : part), indent);

/** Parses what a person typed, and refuses a number that would be sent as another. */
export function parseExactly(text) {
  return JSON.parse(text, (_key, value, context) => {
    if (typeof value !== "number" || Number.isSafeInteger(value)) return value;
    const whole = Number.isInteger(value) && !/[.e]/i.test(context?.source ?? "");
    if (whole || !Number.isFinite(value)) throw new Error("A browser cannot hold this number.");
    return value;
  });
}
