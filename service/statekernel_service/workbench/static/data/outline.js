// A value as the rows of a tree. Closed parts are never visited, and a long container shows its
// start or one page, then a row that leads to the rest, then what is marked in that rest.
import { excerptOf } from "./excerpts.js";
import { isContainer, pointerTo } from "./values.js";

const FIRST = 12;
const keyLists = new WeakMap();

/** Values are immutable, so the keys of a large object are listed once. */
function keysOf(value) {
  if (!keyLists.has(value)) {
    keyLists.set(value, Array.isArray(value) ? Array.from(value.keys(), String) : Object.keys(value));
  }
  return keyLists.get(value);
}

export const lengthOf = (value) => excerptOf(value)?.length ?? (isContainer(value) ? keysOf(value).length : 0);

/** The keys that come `first`, the `gap` after them, if any, and the keys `beyond` it. */
function listingOf(parent, mark, isWhole) {
  const excerpt = excerptOf(parent);
  if (excerpt) {
    const { members, length, offset, page_size } = excerpt;
    const [keys, count] = [members.map(({ key }) => key), page_size ? Math.min(page_size, length - offset) : 0];
    const gap = count < length && { page: { length, offset, size: page_size, count } };
    return { first: keys.slice(0, count), gap, beyond: keys.slice(count) };
  }
  const keys = keysOf(parent);
  if (isWhole || keys.length <= 2 * FIRST) return { first: keys, beyond: [] };
  const first = keys.slice(0, FIRST);
  const beyond = [...(mark?.inner.keys() ?? [])].filter((key) => !first.includes(key) && Object.hasOwn(parent, key));
  const hidden = keys.length - FIRST - beyond.length;
  return { first, gap: hidden > 0 && { hidden }, beyond };
}

/**
 * `opened` maps a pointer to a person's choice, and `whole` has those to list without gaps.
 * A row's `id` is the same at every revision. That of a value is its pointer.
 */
export function outline(root, marks, opened, whole) {
  const rows = [];
  function list(parent, pointer, mark, depth) {
    const { first, gap, beyond } = listingOf(parent, mark, whole.has(pointer));
    for (const key of first) add(key, parent[key], pointer, mark, depth);
    if (gap) rows.push({ id: `gap ${pointer}`, depth, pointer, ...gap });
    for (const key of beyond) add(key, parent[key], pointer, mark, depth);
    for (const key of mark?.removed ?? []) rows.push({ id: pointerTo(pointer, key), depth, key, kind: "removed" });
    if (mark?.dropped) rows.push({ id: `dropped ${pointer}`, depth, dropped: mark.dropped, kind: "removed" });
  }
  function add(key, value, parent, parentMark, depth) {
    const [pointer, mark] = [pointerTo(parent, key), parentMark?.inner.get(key)];
    const opens = isContainer(value) && excerptOf(value)?.type !== "string" && (Boolean(mark) || lengthOf(value) > 0);
    const open = opens ? (opened.get(pointer) ?? (Boolean(mark) || depth === 0)) : undefined;
    rows.push({ id: pointer, depth, key, value, pointer, open, kind: mark && (mark.kind ?? "within") });
    if (open) list(value, pointer, mark, depth + 1);
  }
  if (isContainer(root)) list(root, "", marks, 0);
  else rows.push({ id: "", depth: 0, value: root, pointer: "" });
  return rows;
}
