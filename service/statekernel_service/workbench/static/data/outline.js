// A value as the rows of a tree. Closed parts are never visited, and a long container shows its
// start and what is marked in it, with a gap for the rest.
import { isContainer, pointerTo } from "./values.js";

const FIRST = 12;
const keyLists = new WeakMap();

/** Values are immutable, so the keys of a large object are listed once. */
export function keysOf(value) {
  if (!keyLists.has(value)) {
    keyLists.set(value, Array.isArray(value) ? Array.from(value.keys(), String) : Object.keys(value));
  }
  return keyLists.get(value);
}

/** `opened` maps a pointer to a person's choice, and `whole` has those to list without gaps. */
export function outline(root, marks, opened, whole) {
  const rows = [];
  function list(parent, pointer, mark, depth) {
    const keys = keysOf(parent);
    const shown = whole.has(pointer) || keys.length <= 2 * FIRST ? keys.length : FIRST;
    for (const key of keys.slice(0, shown)) add(key, parent[key], pointer, mark, depth);
    if (shown < keys.length) {
      const first = new Set(keys.slice(0, shown));
      const marked = [...(mark?.inner.keys() ?? [])].filter(
        (key) => !first.has(key) && Object.hasOwn(parent, key),
      );
      const hidden = keys.length - shown - marked.length;
      if (hidden) rows.push({ depth, pointer, hidden });
      for (const key of marked) add(key, parent[key], pointer, mark, depth);
    }
    for (const key of mark?.removed ?? []) rows.push({ depth, key, kind: "removed" });
    if (mark?.dropped) rows.push({ depth, dropped: mark.dropped, kind: "removed" });
  }
  function add(key, value, parent, parentMark, depth) {
    const [pointer, mark] = [pointerTo(parent, key), parentMark?.inner.get(key)];
    const opens = isContainer(value) && (Boolean(mark) || keysOf(value).length > 0);
    const open = opens ? (opened.get(pointer) ?? (Boolean(mark) || depth === 0)) : undefined;
    rows.push({ depth, key, value, pointer, open, kind: mark && (mark.kind ?? "within") });
    if (open) list(value, pointer, mark, depth + 1);
  }
  if (isContainer(root)) list(root, "", marks, 0);
  else rows.push({ depth: 0, value: root, pointer: "" });
  return rows;
}
