// A list of differences, each a path with all that was there and all that is, and the words that differ marked.
import { applyPatch } from "../../statekernel.js";
import { excerptOf, MOST_PAGES, readOutline } from "../data/excerpts.js";
import { counted } from "../data/format.js";
import { useLoad } from "../data/loading.js";
import { isContainer, keysIn, memberOf, printJson, typeOf } from "../data/values.js";
import { comparedWords } from "../data/words.js";
import { html, useMemo, useState } from "../ui.js";
import { Some } from "./sections.js";

const SIGNS = { added: "+", removed: "−", changed: "~", reordered: "↕" };
const KINDS = { add: "added", remove: "removed" };
const ONE_LINE = 60;
const INDENTED_PAST = 200;
const FOLDED_PAST = 1500;
const FOLD_MARGIN = 300;

function textOf(value) {
  if (value === undefined) return undefined;
  if (typeof value === "string") return `"${value}"`;
  const indented = printJson(value, 2);
  const line = indented.replace(/,\n */g, ", ").replace(/\n */g, "");
  return line.length > INDENTED_PAST ? indented : line;
}

/** A long text's middle is left out until it is asked for. */
function Folded({ text }) {
  const [open, setOpen] = useState(false);
  if (open || text.length <= FOLDED_PAST) return text;
  const more = `Show ${counted(text.length - 2 * FOLD_MARGIN, "more character")}`;
  const button = html`<button class="quiet" onClick=${() => setOpen(true)}>${more}</button>`;
  return [text.slice(0, FOLD_MARGIN), button, text.slice(-FOLD_MARGIN)];
}

function Side({ value, pieces, Mark }) {
  const piece = (text, at) => (at % 2 ? text && html`<${Mark}><${Folded} text=${text} /><//>` : html`<${Folded} text=${text} />`);
  return html`<span class="value ${typeOf(value)}">${pieces.map(piece)}</span>`;
}

function Change({ change: { kind, pointer, before, after } }) {
  const [older, newer] = useMemo(() => {
    const texts = [before, after].map(textOf);
    if (texts.includes(undefined)) return texts.map((text) => text && [text]);
    const isWordy = (value) => isContainer(value) || typeof value === "string";
    return isWordy(before) && isWordy(after) ? comparedWords(...texts) : texts.map((text) => ["", text]);
  }, [before, after]);
  const long = [older, newer].flat().join("").length > ONE_LINE;
  return html`<div class="change ${kind} ${long ? "long" : ""}" role="listitem">
    <span class="mark" role="img" aria-label=${kind}>${SIGNS[kind]}</span>
    <span class="key">${pointer || "the whole state"}</span>
    ${kind === "reordered" && html`<span class="size">The keys are in another order</span>`}
    ${older && html`<${Side} value=${before} pieces=${older} Mark="del" />`}
    ${older && newer && html`<span class="size arrow">→</span>`}
    ${newer && html`<${Side} value=${after} pieces=${newer} Mark="ins" />`}
  </div>`;
}

export const Changes = ({ name, changes, step = changes.length }) =>
  html`<div class="changes" role="list" aria-label=${name} tabindex="0">
    <${Some} entries=${changes} step=${step} each=${(change) => html`<${Change} change=${change} />`} />
  </div>`;

/** What each of the first operations overwrote or removed, as far as the outline at `revision` shows. */
async function overwritten(path, revision, patch, signal) {
  const operations = patch.slice(0, MOST_PAGES);
  const pages = Object.fromEntries(operations.filter(({ op }) => op !== "add").map((each) => [each.path, 0]));
  if (!Object.keys(pages).length) return [];
  let { state } = await readOutline(path, { revision, pages }, signal);
  return operations.map((operation) => {
    const value = operation.op === "add" ? undefined : keysIn(operation.path).reduce(memberOf, state);
    try {
      state = applyPatch(state, [operation]);
    } catch {
      state = undefined; // It reaches past what was sent, so later indexes are unknown.
    }
    return excerptOf(value) ? undefined : value;
  });
}

/** Given the instance's `path` and the `revision` that was patched, it also shows the values before. */
export function Patch({ patch, path, revision }) {
  const read = (signal) => (revision === undefined ? [] : overwritten(path, revision, patch, signal));
  // The delay keeps it from reading for each of a run of commits.
  const { value: before } = useLoad(read, [path, revision, printJson(patch.slice(0, MOST_PAGES))], { delay: 200 });
  if (!patch.length) return html`<p class="none">The state does not change.</p>`;
  const changes = patch.map(({ op, path: pointer, value }, at) => ({
    kind: KINDS[op] ?? "changed",
    pointer,
    before: before?.[at],
    after: value,
  }));
  return html`<${Changes} name="Patch" changes=${changes} step=${MOST_PAGES} />`;
}
