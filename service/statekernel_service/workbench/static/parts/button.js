// A button that can be switched off while it has the focus, which `disabled` would drop.
import { html } from "../ui.js";

/** With `once`, a double click or a held key is one press, however soon the first is dealt with. */
export function Button({ off, once, onClick, ...props }) {
  const press = (event) => (off || (once && event.detail > 1) ? event.preventDefault() : onClick?.(event));
  const onKeyDown = (event) => once && event.repeat && event.key === "Enter" && event.preventDefault();
  return html`<button ...${props} aria-disabled=${Boolean(off)} onClick=${press} onKeyDown=${onKeyDown} />`;
}
