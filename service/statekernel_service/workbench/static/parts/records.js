// A list of records as a table, with a column for each member.
import { brief, clip, number } from "../data/format.js";
import { isRecord, memberOf, typeOf } from "../data/values.js";
import { html, useState } from "../ui.js";
import { Table } from "./sections.js";

const STEP = 100;
const MOST_COLUMNS = 40;
const LONGEST_CELL = 300;

const isKeyed = (item) => Array.isArray(item) && item.length === 2 && isRecord(item[1]);

/** The `rows` and `columns` of a list of records or of `[key, record]` pairs; else undefined. */
export function recordsIn(value) {
  if (!Array.isArray(value) || !value.length) return undefined;
  const keyed = value.every(isKeyed);
  if (!keyed && !value.every(isRecord)) return undefined;
  const rows = value.map((item, at) => (keyed ? { at, key: item[0], record: item[1] } : { at, record: item }));
  const names = [...new Set(rows.flatMap(({ record }) => Object.keys(record)))];
  if (!names.length || names.length > MOST_COLUMNS) return undefined;
  const members = names.map((name) => [name, ({ record }) => memberOf(record, name)]);
  return { rows, columns: keyed ? [["Key", ({ key }) => key], ...members] : members };
}

function Cell({ value }) {
  if (value === undefined) return null;
  const text = typeof value === "string" ? clip(value, LONGEST_CELL) : brief(value, LONGEST_CELL);
  return html`<div class="cell ${typeOf(value)}">${text}</div>`;
}

export function Records({ rows, columns }) {
  const [most, setMost] = useState(STEP);
  const shown = rows.slice(0, most);
  function column([heading, read]) {
    const numeric = shown.every((row) => ["number", "null", "undefined"].includes(typeOf(read(row))));
    return [heading, (row) => html`<${Cell} value=${read(row)} />`, numeric ? "figure" : undefined];
  }
  return html`
    <${Table} columns=${columns.map(column)} rows=${shown} rowKey="at" />
    ${rows.length > most &&
    html`<footer>
      <small>${number(most)} of ${number(rows.length)}</small>
      <button onClick=${() => setMost(most + STEP)}>Show more</button>
    </footer>`}
  `;
}
