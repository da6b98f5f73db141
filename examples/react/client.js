"use client";
// A client component that renders again on each new revision.

import { createElement as h, memo, useSyncExternalStore } from "react";

/** `initial` is what `readBoard` gave the server. It shows until the stream has a state. */
export function LiveBoard({ client, instance, initial }) {
  const store = client.store("acme.board", instance);
  const live = useSyncExternalStore(store.subscribe, store.getSnapshot, store.getSnapshot);
  const { revision, state } = live.state ? live : (initial ?? live);
  const status = h("p", { role: "status" }, live.error?.message ?? `Revision ${revision ?? "…"}`);
  const tasks = Object.entries(state?.tasks ?? {});
  const items = tasks.map(([id, task]) => h(Task, { key: id, id, task, store }));
  return h("section", null, status, h("ul", null, items));
}

// Snapshots share unchanged parts, so only a task that changed renders again.
const Task = memo(function Task({ id, task, store }) {
  const finish = () => store.dispatch("task_done", { id }).catch((error) => alert(error.message));
  return h("li", null, h("button", { disabled: task.done, onClick: finish }, task.title));
});
