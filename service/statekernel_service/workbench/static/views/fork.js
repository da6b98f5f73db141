// Copies an instance up to a revision, and goes to the copy.
import { client, NAME_PATTERN, NAME_RULE } from "../data/api.js";
import { number } from "../data/format.js";
import { linkTo } from "../data/route.js";
import { Dialog } from "../parts/dialog.js";
import { html } from "../ui.js";

export function Fork({ subject: { path, route }, revision, onClose }) {
  async function fork(form) {
    const copy = await client.request("POST", `${path}/fork`, { to: form.get("to"), revision });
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
