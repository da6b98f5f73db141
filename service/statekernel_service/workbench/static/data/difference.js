// What differs between two JSON values, as a list of { kind, pointer, before, after }.
import { keysOf } from "./outline.js";
import { isContainer, pointerTo } from "./values.js";

// A live head shares its unchanged parts with the one before, so those are compared only once.
const knownEqual = new WeakMap();

const alike = (a, b) => isContainer(a) && isContainer(b) && Array.isArray(a) === Array.isArray(b);

function equal(a, b) {
  if (a === b || knownEqual.get(b) === a) return true;
  if (!alike(a, b)) return false;
  const keys = Object.keys(a);
  const same =
    keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && equal(a[key], b[key]));
  if (same) knownEqual.set(b, a);
  return same;
}

/** How many items left the front of a log that has since grown at its end, or else 0. */
function trimmed(a, b) {
  const start = b.length ? a.findIndex((item) => equal(item, b[0])) : -1;
  if (start < 1 || a.length - start > b.length) return 0;
  return a.slice(start).every((item, index) => equal(item, b[index])) ? start : 0;
}

export function difference(older, newer) {
  const found = [];
  const note = (kind, parent, key, before, after) =>
    found.push({ kind, pointer: pointerTo(parent, key), before, after });

  function compare(a, b, pointer) {
    if (!alike(a, b)) found.push({ kind: "changed", pointer, before: a, after: b });
    else if (Array.isArray(a)) compareItems(a, b, pointer);
    else compareMembers(a, b, pointer);
  }
  function compareMembers(a, b, pointer) {
    for (const key of keysOf(b)) {
      if (!Object.hasOwn(a, key)) note("added", pointer, key, undefined, b[key]);
      else if (!equal(a[key], b[key])) compare(a[key], b[key], pointerTo(pointer, key));
    }
    for (const key of keysOf(a)) if (!Object.hasOwn(b, key)) note("removed", pointer, key, a[key]);
  }
  function compareItems(a, b, pointer) {
    let [i, j, endA, endB] = [0, 0, a.length, b.length];
    for (const front = trimmed(a, b); i < front; i++) note("removed", pointer, i, a[i]);
    while (i < endA && j < endB && equal(a[i], b[j])) [i, j] = [i + 1, j + 1];
    while (i < endA && j < endB && equal(a[endA - 1], b[endB - 1])) [endA, endB] = [endA - 1, endB - 1];
    for (; i < endA && j < endB; i++, j++) {
      if (!equal(a[i], b[j])) compare(a[i], b[j], pointerTo(pointer, j));
    }
    for (; i < endA; i++) note("removed", pointer, i, a[i]);
    for (; j < endB; j++) note("added", pointer, j, undefined, b[j]);
  }

  if (older !== newer) compare(older, newer, "");
  return found;
}
