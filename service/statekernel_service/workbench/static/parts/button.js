// A button that can be switched off while it has the focus, which `disabled` would drop.
import { html } from "../ui.js";

export function Button({ off, onClick, ...props }) {
  const press = (event) => (off ? event.preventDefault() : onClick?.(event));
  return html`<button ...${props} aria-disabled=${Boolean(off)} onClick=${press} />`;
}
