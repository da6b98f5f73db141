// Single-key shortcuts. They give way to typing, to forms, to open dialogs and to the browser's own.
import { useLayoutEffect } from "../ui.js";

const BUSY = "form, input:not([type=range], [type=checkbox]), textarea, select, dialog";

export function useShortcuts(actions) {
  useLayoutEffect(() => {
    function onKey(event) {
      const modified = event.metaKey || event.ctrlKey || event.altKey;
      if (modified || event.target.closest(BUSY) || !Object.hasOwn(actions, event.key)) return;
      event.preventDefault();
      actions[event.key]();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}
