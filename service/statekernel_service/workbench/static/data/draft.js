// What is in a form. It lasts as long as the browser's tab, so no link, key or reload loses it.
import { useMemo, useState } from "../ui.js";
import { memberOf, parseJson, printJson } from "./values.js";

const PREFIX = "statekernel.draft ";
const MARK = "\0unparsed";

/** Stands in a form's value for text that is not yet a value of `type`. Such a form cannot be sent. */
export const unparsed = (type, text, fault) => ({ [MARK]: true, type, text, fault });
export const isUnparsed = (value) => memberOf(value, MARK) === true;

function save(key, draft) {
  sessionStorage.removeItem(key);
  try {
    if (draft) sessionStorage.setItem(key, printJson(draft));
  } catch {
    // A form that is too large to keep still works.
  }
}

export function forgetDrafts() {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(PREFIX)) sessionStorage.removeItem(key);
}

/** The draft under `name`, or else `initial()`. `update` changes some members, and `discard` all. */
export function useDraft(name, initial) {
  const key = PREFIX + name;
  const held = useMemo(() => ({ draft: parseJson(sessionStorage.getItem(key) ?? "null") ?? initial() }), [key]);
  const [, setShown] = useState(null);
  function set(draft) {
    save(key, draft);
    held.draft = draft ?? initial();
    setShown(held.draft);
  }
  return { ...held.draft, update: (changes) => set({ ...held.draft, ...changes }), discard: () => set(undefined) };
}
