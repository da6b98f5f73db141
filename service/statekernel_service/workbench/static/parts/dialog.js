// A modal dialog. The browser keeps the focus inside it and closes it on Escape.
import { useAction } from "../data/loading.js";
import { html, useLayoutEffect, useRef } from "../ui.js";
import { Button } from "./button.js";
import { Failure } from "./notices.js";

/** With `action`, it has a button named `verb`, and stays open to show a failure. */
export function Dialog({ title, verb, action, onClose, children }) {
  const dialog = useRef(null);
  const { run, busy, error } = useAction();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current?.close();
  function submit(event) {
    event.preventDefault();
    run(() => action(new FormData(event.target)).then(close));
  }
  return html`<dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
    <form onSubmit=${submit}>
      <h2>${title}</h2>
      ${children}
      <${Failure} error=${error} />
      <footer>
        <button type="button" onClick=${close}>${action ? "Cancel" : "Close"}</button>
        ${action && html`<${Button} class="primary" once off=${busy}>${verb}<//>`}
      </footer>
    </form>
  </dialog>`;
}
