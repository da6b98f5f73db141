// An instance's head and its older revisions. However fast commits come, renders are paced.
import { useEffect, useState } from "../ui.js";
import { useLoad } from "./loading.js";

const PACE_MS = 150;

/** The store's snapshot with its commit, and an `epoch` that changes if the history may have been replaced. */
export function useHead(store) {
  const [head, setHead] = useState({ epoch: 0 });
  useEffect(() => {
    let timer, latest;
    let epoch = 0;
    let shownAt = -PACE_MS;
    function show() {
      const snapshot = store.getSnapshot();
      [timer, shownAt] = [undefined, performance.now()];
      const change = latest?.cursor === snapshot.cursor ? latest : undefined;
      setHead({ ...snapshot, epoch, change });
    }
    const soon = () => (timer ??= setTimeout(show, shownAt + PACE_MS - performance.now()));
    const stops = [
      store.subscribe(soon),
      store.onChange((change) => (latest = change)),
      store.onResync(() => epoch++),
      () => clearTimeout(timer),
    ];
    soon();
    return () => stops.forEach((stop) => stop());
  }, [store]);
  return head;
}

/** The state at a revision and the commit that made it; without `revision`, those of the head. */
export function useRevision({ store, head, oldest }, revision) {
  const wanted = revision ?? head.revision;
  const kept = wanted >= oldest && wanted <= head.revision;
  const streamed = revision === undefined && head.change;
  const loaded = useLoad(
    async (signal) => {
      if (streamed || !kept) return undefined;
      const [{ state }, page] = await Promise.all([
        wanted === head.revision ? head : store.read({ revision: wanted, signal }),
        wanted > oldest && store.changes({ after: wanted - 1, limit: 1, signal }),
      ]);
      return { revision: wanted, state, change: page?.changes?.[0] };
    },
    [store, head.epoch, kept, streamed ? "streamed" : wanted],
    // The delay lets a drag pass over revisions without reading each.
    { keep: true, delay: revision === undefined ? 0 : 30 },
  );
  if (revision === undefined) {
    const change = loaded.value?.change?.cursor === head.cursor ? loaded.value.change : undefined;
    return { value: { revision: wanted, state: head.state, change: head.change ?? change } };
  }
  if (wanted < oldest) return { missing: "pruned", wanted };
  return kept ? loaded : { missing: "unknown", wanted };
}
