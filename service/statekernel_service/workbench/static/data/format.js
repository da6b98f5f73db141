// Numbers, times and values as short text.
import { isContainer } from "./values.js";

const WHOLE = new Intl.NumberFormat("en");
const ROUNDED = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const SPANS = { day: 86400, hour: 3600, minute: 60, second: 1 };

export const number = WHOLE.format;
export const rounded = ROUNDED.format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clock = (time) => CLOCK.format(new Date(time));
export const whoOf = ({ by, actor }) => (by ? `${by}, as ${actor}` : actor);
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

export function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log10(count || 1) / 3));
  return `${rounded(count / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function fromNow(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const unit = Object.keys(SPANS).find((name) => Math.abs(seconds) >= SPANS[name]);
  return unit ? RELATIVE.format(Math.trunc(seconds / SPANS[unit]), unit) : "now";
}

/** The start of a value, in about `room` characters. */
export function brief(value, room = 120) {
  if (typeof value === "string") return JSON.stringify(clip(value, Math.max(room, 12)));
  if (!isContainer(value)) return String(value);
  const list = Array.isArray(value);
  let text = "";
  for (const key of list ? value.keys() : Object.keys(value)) {
    if (text) text += ", ";
    if (text.length >= room) {
      text += "…";
      break;
    }
    if (!list) text += `${clip(key, 40)}: `;
    text += brief(value[key], room - text.length - 2);
  }
  return list ? `[${text}]` : `{${text}}`;
}
