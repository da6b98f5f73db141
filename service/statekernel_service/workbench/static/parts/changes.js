// A list of differences, each a path with what was there and what is.
import { html } from "../ui.js";
import { Value } from "./tree.js";
import { VirtualList } from "./virtual-list.js";

const SIGNS = { added: "+", removed: "−", changed: "~" };
const KINDS = { add: "added", remove: "removed" };

export function Changes({ name, changes }) {
  function line(index, props) {
    const { kind, pointer, before, after } = changes[index];
    return html`<div ...${props} class="change ${kind}" role="listitem">
      <span class="mark" role="img" aria-label=${kind}>${SIGNS[kind]}</span>
      <span class="key" title=${pointer}>${pointer || "the whole state"}</span>
      ${before !== undefined && html`<del><${Value} value=${before} /></del>`}
      ${before !== undefined && after !== undefined && html`<span class="size">→</span>`}
      ${after !== undefined && html`<${Value} value=${after} />`}
    </div>`;
  }
  return html`<${VirtualList} name=${name} role="list" count=${changes.length} height=${26} row=${line} />`;
}

export function Patch({ patch }) {
  if (!patch.length) return html`<p class="none">The state does not change.</p>`;
  const changes = patch.map(({ op, path, value }) => ({
    kind: KINDS[op] ?? "changed",
    pointer: path,
    after: value,
  }));
  return html`<${Changes} name="Patch" changes=${changes} />`;
}
