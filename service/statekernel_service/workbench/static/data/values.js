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

/** Parses what a person typed, and refuses a number that would be sent as another. */
export function parseExactly(text) {
  return JSON.parse(text, (_key, value, context) => {
    if (typeof value !== "number" || Number.isSafeInteger(value)) return value;
    const whole = Number.isInteger(value) && !/[.e]/i.test(context?.source ?? "");
    if (whole || !Number.isFinite(value)) throw new Error("A browser cannot hold this number.");
    return value;
  });
}
