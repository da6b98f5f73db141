// Copies an instance up to a revision, and goes to the copy.
import { client, NAME_PATTERN, NAME_RULE } from "../data/api.js";
import { number } from "../data/format.js";
import { linkTo } from "../data/route.js";
import { Dialog } from "../parts/dialog.js";
import { html, useState } from "../ui.js";

/** The cursor of `revision` in the history that led to `head`. The worker refuses if that is gone. */
async function cursorOf(store, revision, head) {
  if (revision === head.revision) return head.cursor;
  // An empty page ends where it starts. The second proves that the first was of the same history.
  const { cursor } = await store.changes({ after: revision, before: revision + 1 });
  await store.changes({ after: head.cursor, before: head.revision + 1 });
  return cursor;
}

export function Fork({ subject: { store, head, path, route }, revision, onClose }) {
  const [headAtOpening] = useState(head);
  async function fork(form) {
    const cursor = await cursorOf(store, revision, headAtOpening);
    const copy = await client.request("POST", `${path}/fork`, { to: form.get("to"), revision: cursor });
    location.hash = linkTo({ state: copy.state, instance: copy.instance });
  }
  return html`<${Dialog} title="Fork from revision ${number(revision)}" verb="Fork" action=${fork} onClose=${onClose}>
    <p>The copy has the history up to here. Its effects and timers are held until you release them.</p>
    <label class="stacked">
      New instance
      <input
        name="to"
        defaultValue="${route.instance.slice(0, 100)}-at-${revision}"
        required
        pattern=${NAME_PATTERN}
        title=${NAME_RULE}
      />
    </label>
  <//>`;
}
