// A state as the worker outlines it. Each large value stands there as a container that holds only
// the members that were sent, so pointers lead through it as through a whole one.
import { client } from "./api.js";

export const MOST_PAGES = 50;
const excerpts = new WeakMap();

/** What the worker says of a value that is not whole: its `type`, `length`, `members` and so on. */
export const excerptOf = (value) => excerpts.get(value);

function valueOf(node) {
  if (!node.type) return node.value;
  const value = node.type === "array" ? new Array(node.length) : Object.create(null);
  for (const member of node.members ?? []) value[member.key] = valueOf(member);
  excerpts.set(value, node);
  return value;
}

/** `asked` may have a `revision`, `pages` by pointer and a pointer to `reveal`. */
export async function readOutline(path, asked, signal) {
  const { outline, ...rest } = await client.request("POST", `${path}/outline`, asked, { signal });
  return { ...rest, state: valueOf(outline) };
}
