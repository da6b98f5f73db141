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

function current() {
  const [path, ...search] = location.hash.slice(2).split("?");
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
  if (replace) location.replace(link);
  else location.hash = link;
}

export const revisionIn = (text) => (/^\d{1,15}$/.test(text ?? "") ? Number(text) : undefined);

export function useRoute() {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const update = () => setRoute(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}
