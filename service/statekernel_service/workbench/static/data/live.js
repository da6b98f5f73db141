// An instance's head, and reads that follow it. However fast commits come, renders are paced.
import { useEffect, useState } from "../ui.js";
import { PACE_MS, useLoad } from "./loading.js";

/**
 * The head's `revision` and `cursor`, and an `epoch` that changes if the history may be another.
 * If it surely is, `replaced` says when, at which revision, and whether it was `deleted`.
 */
export function useHead(store) {
  const [head, setHead] = useState({ epoch: 0 });
  useEffect(() => {
    let [latest, timer, shownAt] = [head, undefined, -PACE_MS];
    function show() {
      [timer, shownAt] = [undefined, performance.now()];
      setHead(latest);
    }
    const stop = store.watchHead(({ reason, ...next }) => {
      if (reason) next.epoch = latest.epoch + 1;
      if (reason === "cursor-invalid" && latest.revision > 0) {
        next.replaced = { at: Date.now(), revision: latest.revision, deleted: next.revision === 0 };
      }
      latest = { ...latest, ...next };
      timer ??= setTimeout(show, shownAt + PACE_MS - performance.now());
    });
    return () => (stop(), clearTimeout(timer));
  }, [store]);
  return head;
}

/**
 * As `useLoad`, for a `read` of these `revisions`, in which `undefined` is the head as it moves.
 * If one is not kept, nothing is read, and it is given as `missing`.
 */
export function useRevisions({ path, head, oldest }, revisions, read, inputs = []) {
  const missing = revisions.find((revision) => revision < oldest || revision > head.revision);
  const following = revisions.includes(undefined);
  const loaded = useLoad(
    (signal) => (missing === undefined ? read(signal) : undefined),
    [path, head.epoch, missing, ...revisions, ...inputs],
    // The delay lets a drag pass over revisions without reading each.
    { keep: true, delay: following ? 0 : 30, follow: following && head.cursor },
  );
  return { ...loaded, missing };
}
