// Where a patch touched a state, as a tree that follows the state after it.
import { keysIn, memberOf } from "./values.js";

const newMark = () => ({ inner: new Map(), removed: new Set(), dropped: 0, last: -1, appended: 0 });

function innerOf(mark, key) {
  if (!mark.inner.has(key)) mark.inner.set(key, newMark());
  if (Number(key) > mark.last) mark.last = Number(key);
  return mark.inner.get(key);
}

/** An insertion or a removal moves the marks of the items after it. */
function shift(mark, from, by) {
  if (mark.last < from) return;
  const moved = (key) => (Number(key) >= from ? String(Number(key) + by) : key);
  mark.inner = new Map([...mark.inner].map(([key, inner]) => [moved(key), inner]));
  mark.last += by;
}

/**
 * A mark has a `kind` (added, changed or found) if its value was written whole, `inner` marks by
 * key, the keys `removed` from an object, and the count of items `dropped` from an array.
 */
export function marksOf(patch, state, found) {
  const root = newMark();
  const appendedTo = new Map();
  for (const { op, path } of patch) {
    const keys = keysIn(path);
    const key = keys.pop();
    const [mark, parent] = [keys.reduce(innerOf, root), keys.reduce(memberOf, state)];
    const list = Array.isArray(parent);
    if (key === undefined) {
      root.kind = "changed";
    } else if (op === "remove") {
      mark.inner.delete(key);
      if (list) {
        mark.dropped++;
        shift(mark, Number(key) + 1, -1);
      } else mark.removed.add(key);
    } else if (list && key === "-") {
      mark.appended++;
      appendedTo.set(mark, parent.length);
    } else {
      if (list && op === "add") shift(mark, Number(key), 1);
      const existed = mark.removed.delete(key) || op === "replace";
      innerOf(mark, key).kind = existed ? "changed" : "added";
    }
  }
  for (const [mark, length] of appendedTo) {
    for (let at = length - mark.appended; at < length; at++) innerOf(mark, `${at}`).kind = "added";
  }
  if (found) keysIn(found).reduce(innerOf, root).kind ??= "found";
  return root;
}
