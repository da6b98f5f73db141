// How the page says that something is absent, wrong or worth knowing.
import { brief } from "../data/format.js";
import { html } from "../ui.js";

export const Empty = ({ title, children }) =>
  html`<div class="empty" role="status"><h2>${title}</h2><div>${children}</div></div>`;

export const Banner = ({ tone, children }) =>
  html`<div class="banner ${tone}" role="status">${children}</div>`;

export const Failure = ({ error }) =>
  error &&
  html`<div class="failure" role="alert">
    ${typeof error.code === "string" && html`<b>${error.code}</b>`} ${error.message}
    ${error.data != null && html`<code>${brief(error.data, 400)}</code>`}
  </div>`;

const TONES = {
  good: ["done", "approved", "live", "durable", "passed"],
  info: ["running", "ready", "due"],
  warn: ["held", "blocked", "not durable", "reset", "migrate", "no commits", "deleted"],
  bad: ["failed", "gated-failed", "damaged", "disconnected", "no answer", "failing"],
};

export function Badge({ word }) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(word));
  return html`<span class="badge ${tone ?? ""}">${word}</span>`;
}

export const Durability = ({ durable }) =>
  html`<${Badge} word=${durable ? "durable" : "not durable"} />`;
