// A JSON value as a tree that opens lazily, with the parts that a patch touched marked.
import { excerptOf } from "../data/excerpts.js";
import { brief, bytes, clip, counted, number } from "../data/format.js";
import { marksOf } from "../data/marks.js";
import { lengthOf, outline } from "../data/outline.js";
import { isContainer, typeOf } from "../data/values.js";
import { html, useMemo, useState } from "../ui.js";
import { Button } from "./button.js";
import { VirtualList } from "./virtual-list.js";

const LONGEST_SHOWN = 200_000;

export const Value = ({ value }) => html`<span class="value ${typeOf(value)}">${brief(value, 160)}</span>`;

function Pager({ page: { length, offset, size, count }, turn }) {
  if (!count) return html`<span class="more">Show the first of ${number(length)}</span>`;
  const last = Math.floor((length - 1) / size) * size;
  const to = (name, next) =>
    html`<${Button} class="quiet" off=${next === offset} onClick=${() => turn(next)}>${name}<//>`;
  return html`
    <span class="size">${`${number(offset + 1)}–${number(offset + count)} of ${number(length)}`}</span>
    ${to("First", 0)}${to("Previous", Math.max(0, offset - size))}
    ${to("Next", Math.min(last, offset + size))}${to("Last", last)}
  `;
}

function Contents({ row, onPage }) {
  const { key, value, hidden, page, dropped, open, kind } = row;
  if (page) return html`<${Pager} page=${page} turn=${(offset) => onPage(row.pointer, offset)} />`;
  if (hidden) return html`<span class="more">Show ${number(hidden)} more</span>`;
  if (dropped) return html`<span class="size">${counted(dropped, "item")} removed</span>`;
  const [length, excerpt] = [lengthOf(value), excerptOf(value)];
  const unit = excerpt?.text ? "character" : Array.isArray(value) ? "item" : "key";
  const shown = excerpt ? excerpt.text : value;
  return html`
    ${key !== undefined && html`<span class="key">${clip(key, 200) || '""'}</span>`}
    ${length > 0 && html`<span class="size">${counted(length, unit)}${excerpt && `, ${bytes(excerpt.bytes)}`}</span>`}
    ${!open && shown !== undefined && html`<${Value} value=${shown} />`}
    ${kind && kind !== "within" && html`<span class="mark">${kind}</span>`}
  `;
}

/** The chosen value's pointer, and all of it if it is no container. */
function Picked({ pointer, row, actions }) {
  const excerpt = excerptOf(row?.value);
  const text = excerpt?.text ?? (row?.value === undefined || isContainer(row.value) ? "" : String(row.value));
  const left = excerpt?.text ? excerpt.length - [...text].length : text.length - LONGEST_SHOWN;
  return html`<div class="picked">
    <header><b>${pointer}</b>${actions?.(pointer)}</header>
    ${row?.value === undefined && html`<small>It is not listed at this revision.</small>`}
    ${text && html`<div>${excerpt ? text : text.slice(0, LONGEST_SHOWN)}</div>`}
    ${left > 0 && html`<small>And ${counted(left, "more character")}.</small>`}
  </div>`;
}

/**
 * `found` is a pointer to reveal, and `actions(pointer)` is shown for the chosen value. If `value`
 * holds excerpts, `onPage(pointer, offset)` asks for more of one.
 */
export function Tree({ name, value, patch, found, actions, onPage }) {
  const [opened, setOpened] = useState(new Map());
  const [whole, setWhole] = useState(new Set());
  const [choice, setChoice] = useState(null);
  const marks = useMemo(() => marksOf(patch ?? [], value, found), [patch, value, found]);
  const rows = useMemo(() => outline(value, marks, opened, whole), [value, marks, opened, whole]);

  // Until a row is chosen, the tree keeps what was sought or changed in sight.
  const chosen = choice && choice.found === found ? choice.id : undefined;
  const marked = (row) => (found ? row.id === found : row.kind && row.kind !== "within");
  const active = rows.findIndex(chosen === undefined ? marked : (row) => row.id === chosen);
  function choose({ id, value: part }) {
    setChoice({ id, found });
    if (excerptOf(part)?.text) onPage(id, 0);
  }

  function toggle(row, open = !row.open) {
    if (row.hidden) {
      setWhole(new Set(whole).add(row.pointer));
      setChoice({ id: rows[rows.indexOf(row) - 1].id, found });
    }
    if (row.open !== undefined) setOpened(new Map(opened).set(row.pointer, open));
    const lacksPage = row.page ? !row.page.count : open && excerptOf(row.value)?.members && !excerptOf(row.value).page_size;
    if (lacksPage) onPage(row.pointer, 0);
  }
  function onKey(event) {
    const row = event.target === event.currentTarget && rows[active];
    if (!row || !["ArrowRight", "ArrowLeft", "Enter", " "].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "ArrowLeft" && !row.open) {
      choose(rows.findLast((each, at) => at < active && each.depth < row.depth) ?? rows[0]);
    } else toggle(row, event.key === "ArrowRight" || !row.open);
  }
  function line(index, props) {
    const row = rows[index];
    return html`<div
      key=${row.id}
      ...${props}
      class="node ${row.kind ?? ""}"
      role="treeitem"
      aria-level=${row.depth + 1}
      aria-expanded=${row.open}
      aria-selected=${row.id === chosen}
      onClick=${() => (choose(row), toggle(row))}
    >
      <span class="twist" style=${{ marginLeft: `${row.depth * 16}px` }} /><${Contents} ...${{ row, onPage }} />
    </div>`;
  }

  if (!rows.length) return html`<p class="none"><${Value} value=${value} /></p>`;
  return html`
    <${VirtualList}
      ...${{ name, active, onKey }}
      role="tree"
      count=${rows.length}
      height=${24}
      row=${line}
      onMove=${(index) => choose(rows[index])}
    />
    ${/^(\/|$)/.test(chosen) && html`<${Picked} pointer=${chosen} row=${rows[active]} actions=${actions} />`}
  `;
}
