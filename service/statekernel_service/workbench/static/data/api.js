// The page's one client, and the paths that it calls.
import { connect } from "../../statekernel.js";
import { parseJson } from "./values.js";

export const client = connect({ parse: parseJson });

export const pathOf = (...names) => `/v1/states/${names.map(encodeURIComponent).join("/")}`;

/** A parameter that is `undefined` is left out. */
export function get(path, parameters, signal) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined);
  return client.request("GET", `${path}?${new URLSearchParams(given)}`, undefined, { signal });
}

/** What the worker accepts as an instance's name, for an input's `pattern`. */
export const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._:\\-]{0,127}";
export const isName = (text) => new RegExp(`^${NAME_PATTERN}$`).test(text);
export const NAME_RULE = "Use up to 128 letters, digits and . _ : - and start with a letter or a digit";
