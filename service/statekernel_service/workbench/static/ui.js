// Preact and htm. A value in a template becomes text or a property, and never markup.
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { render } from "./vendor/preact.js";
export * from "./vendor/preact-hooks.js";
export const html = htm.bind(h);
