// Checked by tsc and never run. Each line that must not compile says so.

import { useSyncExternalStore } from "react";
import { StateError, applyPatch, connect } from "statekernel";

interface Board {
  tasks: Record<string, { title: string }>;
  total: number;
}
interface Events {
  task_added: { id: string; title: string };
  cleared: {};
}

const store = connect({ url: "http://127.0.0.1:7457" }).store<Board, Events>("acme.board", "main");

const board: Board = (await store.read({ revision: 3 })).state;
(await store.read<number>({ pointer: "/total" })).state satisfies number;
// @ts-expect-error: a part is not the whole
(await store.read({ pointer: "/total" })).state satisfies Board;

await store.dispatch("task_added", { id: "a", title: "A" }, { key: "k", expectedRevision: 3 });
await store.dispatch("cleared");
// @ts-expect-error: no such event
await store.dispatch("task_lost", {});
// @ts-expect-error: the title is missing
await store.dispatch("task_added", { id: "a" });
// @ts-expect-error: the payload is missing
await store.dispatch("task_added");

const snapshot = useSyncExternalStore(store.subscribe, store.getSnapshot);
// @ts-expect-error: there may be no state yet
snapshot.state.total;
if (snapshot.revision !== undefined) {
  snapshot.state.total satisfies number;
  // @ts-expect-error: a snapshot is frozen
  snapshot.state.tasks["a"].title = "B";
}

store.onChange((change) => {
  if (change.event === "task_added") change.payload.title satisfies string;
  applyPatch(board, change.patch) satisfies Board;
});

await connect()
  .store("any.state", "main")
  .dispatch("anything", { n: 1 })
  .catch((error: unknown) => error instanceof StateError && error.key);
