// Checked by tsc and never run. Each line that must not compile says so.

import { useSyncExternalStore } from "react";
import { StateError, applyPatch, connect, parseJson, printJson } from "statekernel";

interface Board {
  tasks: Record<string, { title: string }>;
  total: number;
}
interface Events {
  task_added: { id: string; title: string };
  cleared: {};
}
interface Queries {
  titles: { args: { limit?: number }; result: string[] };
  title: { args: { id: string }; result: string };
}

const client = connect({ url: "http://127.0.0.1:7457" });
client satisfies ReturnType<typeof connect>;
const store = client.store<Board, Events, Queries>("acme.board", "main");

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

(await store.query("titles")).value satisfies string[];
(await store.query("title", { id: "a" }, { revision: 3 })).value satisfies string;
// @ts-expect-error: no such query
await store.query("owners");
// @ts-expect-error: the id is missing
await store.query("title");
// @ts-expect-error: a limit is a number
await store.query("titles", { limit: "5" });
await client.store<Board, Events>("acme.board", "main").query("anything", { n: 1 });

store.watchQuery("titles", { limit: 5 }, ({ value, error }) => {
  // @ts-expect-error: there may be an error and no value
  value.length;
  if (error) return;
  value satisfies readonly string[];
  // @ts-expect-error: a value is frozen
  value.push("B");
});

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

parseJson(printJson({ id: 1n }, 2)) satisfies unknown;

await connect()
  .store("any.state", "main")
  .dispatch("anything", { n: 1 })
  .catch((error: unknown) => error instanceof StateError && error.key);
