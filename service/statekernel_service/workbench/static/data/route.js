// Everything that names a view is in the fragment: #/STATE/INSTANCE/VIEW?rev=3&event=added
import { useEffect, useState } from "../ui.js";

/** A broken escape stays as it is, for the page to refuse as a name. */
function unescaped(name) {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

// Browsers refuse a page that rewrites its address too often, so the address may lag by this much.
const REPLACE_MS = 400;
const listeners = new Set();
let unwritten, resting;

/** A link waits only for as long as nothing else has changed the address. */
const waitingLink = () => (unwritten?.over === location.hash ? unwritten.link : undefined);

function writeAddress() {
  const link = waitingLink();
  clearTimeout(resting);
  [unwritten, resting] = [undefined, link && setTimeout(writeAddress, REPLACE_MS)];
  if (link) history.replaceState(null, "", link);
}

function current() {
  const [path, ...search] = (waitingLink() ?? location.hash).slice(2).split("?");
  const [state, instance, view] = path.split("/").map(unescaped);
  const query = Object.fromEntries(new URLSearchParams(search.join("?")));
  return { state, instance, view: view || "timeline", query };
}

/** The link to `route`, with `changes` made to its query. An empty value leaves a member out. */
export function linkTo({ state, instance, view, query }, changes = {}) {
  const members = Object.entries({ ...query, ...changes }).filter(([, v]) => (v ?? "") !== "");
  const search = String(new URLSearchParams(members));
  return `#/${[state, instance, view].filter(Boolean).join("/")}${search && `?${search}`}`;
}

/** Changes the query. Typing and dragging `replace`, so that Back does not undo each small step. */
export function setQuery(changes, { replace = false } = {}) {
  const link = linkTo(current(), changes);
  if (replace) {
    unwritten = { link, over: location.hash };
    if (!resting) writeAddress();
    for (const listener of listeners) listener();
  } else {
    writeAddress();
    location.hash = link;
  }
}

/** Digits, perhaps grouped as the page prints them. */
export const revisionIn = (text = "") =>
  /^\s*(\d{1,15}|\d{1,3}([,\s]\d{3}){1,4})\s*$/.test(text) ? Number(text.replace(/\D/g, "")) : undefined;

export function useRoute() {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = () => setRoute(current());
    listeners.add(update);
    addEventListener("hashchange", update);
    // A link that is followed leaves the right address for Back.
    addEventListener("click", writeAddress, { capture: true });
    update();
    return () => (listeners.delete(update), removeEventListener("hashchange", update));
  }, []);
  return route;
}
