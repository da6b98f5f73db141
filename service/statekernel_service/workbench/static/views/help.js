// The list of keys.
import { Dialog } from "../parts/dialog.js";
import { html } from "../ui.js";

const KEYS = [
  ["j k", "Older or newer revision"],
  ["l", "Follow the head"],
  ["/", "Search the timeline"],
  ["f", "Fork from this revision"],
  ["1 2 3 4 5 6 7", "The instance's views"],
  ["↑ ↓", "Move in the timeline or a tree"],
  ["← →", "Close or open a part of a tree"],
  ["Ctrl Enter", "Preview the event, or run the query"],
  ["Esc", "Leave a form, to use these keys"],
  ["o", "Overview"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

export const Help = ({ onClose }) =>
  html`<${Dialog} title="Keyboard" onClose=${onClose}>
    <dl class="keys">
      ${KEYS.map(
        ([keys, meaning]) =>
          html`<dt>${meaning}</dt><dd>${keys.split(" ").map((key) => html`<kbd>${key}</kbd>`)}</dd>`,
      )}
    </dl>
  <//>`;
