// A JSON value as a tree that opens lazily, with the parts that a patch touched marked.
import { brief, clip, counted, number } from "../data/format.js";
import { marksOf } from "../data/marks.js";
import { keysOf, outline } from "../data/outline.js";
import { isContainer, typeOf } from "../data/values.js";
import { html, useMemo, useState } from "../ui.js";
import { VirtualList } from "./virtual-list.js";

const LONGEST_SHOWN = 20_000;

export const Value = ({ value }) =>
  html`<span class="value ${typeOf(value)}">${brief(value, 160)}</span>`;

function Contents({ row }) {
  const { key, value, hidden, dropped, open, kind } = row;
  if (hidden) return html`<span class="more">Show ${number(hidden)} more</span>`;
  if (dropped) return html`<span class="size">${counted(dropped, "item")} removed</span>`;
  const size = isContainer(value) && keysOf(value).length;
  return html`
    ${key !== undefined && html`<span class="key">${clip(key, 200) || '""'}</span>`}
    ${size > 0 && html`<span class="size">${counted(size, Array.isArray(value) ? "item" : "key")}</span>`}
    ${!open && kind !== "removed" && html`<${Value} value=${value} />`}
    ${kind && kind !== "within" && html`<span class="mark">${kind}</span>`}
  `;
}

/** `found` is a pointer to reveal. */
export function Tree({ name, value, patch, found }) {
  const [opened, setOpened] = useState(new Map());
  const [whole, setWhole] = useState(new Set());
  const [chosen, setChosen] = useState(null);
  const marks = useMemo(() => marksOf(patch ?? [], value, found), [patch, value, found]);
  const rows = useMemo(() => outline(value, marks, opened, whole), [value, marks, opened, whole]);

  // Until a row is chosen, the tree keeps what was sought or changed in sight.
  const own = chosen && chosen.found === found ? Math.min(chosen.index, rows.length - 1) : undefined;
  const marked = (row) => (found ? row.pointer === found : row.kind && row.kind !== "within");
  const active = own ?? rows.findIndex(marked);
  const choose = (index) => setChosen({ index, found });

  function toggle(row, open = !row.open) {
    if (row.hidden) setWhole(new Set(whole).add(row.pointer));
    else if (row.open !== undefined) setOpened(new Map(opened).set(row.pointer, open));
  }
  function onKey(event) {
    const row = rows[active];
    if (!row || !["ArrowRight", "ArrowLeft", "Enter", " "].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "ArrowLeft" && !row.open) {
      choose(Math.max(0, rows.findLastIndex((each, at) => at < active && each.depth < row.depth)));
    } else toggle(row, event.key === "ArrowRight" || !row.open);
  }
  function line(index, props) {
    const row = rows[index];
    return html`<div
      ...${props}
      class="node ${row.kind ?? ""}"
      role="treeitem"
      aria-level=${row.depth + 1}
      aria-expanded=${row.open}
      aria-selected=${index === own}
      onClick=${() => (choose(index), toggle(row))}
    >
      <span class="twist" style=${{ marginLeft: `${row.depth * 16}px` }} /><${Contents} row=${row} />
    </div>`;
  }

  if (!rows.length) return html`<p class="none"><${Value} value=${value} /></p>`;
  const picked = rows[own];
  return html`
    <${VirtualList}
      ...${{ name, active, onKey }}
      role="tree"
      count=${rows.length}
      height=${24}
      row=${line}
      onMove=${choose}
    />
    ${picked?.value !== undefined &&
    html`<div class="picked">
      <b>${picked.pointer}</b>
      ${!isContainer(picked.value) && html`<div>${clip(String(picked.value), LONGEST_SHOWN)}</div>`}
    </div>`}
  `;
}
