// The plain containers that views are made of.
import { fromNow, number } from "../data/format.js";
import { html, useState } from "../ui.js";

export const Card = ({ title, note, actions, children }) =>
  html`<section class="card">
    <header><h2>${title}</h2><span class="note">${note}</span>${actions}</header>
    ${children}
  </section>`;

/** `facts` maps each name to what is shown for it. */
export const Facts = ({ facts }) =>
  html`<dl class="facts">
    ${Object.entries(facts).map(([name, fact]) => html`<div><dt>${name}</dt><dd>${fact}</dd></div>`)}
  </dl>`;

/** A column is `[heading, row => cell, class]`. */
export function Table({ columns, rows, rowKey, empty }) {
  if (!rows.length) return html`<p class="none">${empty}</p>`;
  return html`<div class="table">
    <table>
      <thead>
        <tr>${columns.map(([heading, , look]) => html`<th class=${look}>${heading}</th>`)}</tr>
      </thead>
      <tbody>
        ${rows.map(
          (row) => html`<tr key=${row[rowKey]}>
            ${columns.map(([, cell, look]) => html`<td class=${look}>${cell(row)}</td>`)}
          </tr>`,
        )}
      </tbody>
    </table>
  </div>`;
}

/** The first `step` of `entries`, and a button for more. */
export function Some({ entries, step, each }) {
  const [more, setMore] = useState(0);
  const left = entries.length - step - more;
  return html`
    ${entries.slice(0, step + more).map(each)}
    ${left > 0 && html`<button class="quiet" onClick=${() => setMore(more + 50)}>${number(left)} more</button>`}
  `;
}

export const When = ({ at }) => at && html`<time datetime=${at} title=${at}>${fromNow(at)}</time>`;
