import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import test from "node:test";
import { createElement as h } from "react";
import { renderToPipeableStream } from "react-server-dom-turbopack/server";
import { connect } from "statekernel";

import { Summary, Tasks, readBoard } from "./server.js";

const client = connect({ url: process.env.STATEKERNEL_URL, token: process.env.STATEKERNEL_TOKEN });
const render = (page) => text(renderToPipeableStream(page, {}).pipe(new PassThrough()));

test("a request reads once, and a write during it shows only in the next", async (t) => {
  const instance = randomUUID();
  const add = (id) => client.store("acme.board", instance).dispatch("task_added", { id, title: id });
  const parts = () => [Summary, Tasks].map((part, key) => h(part, { key, instance }));
  async function Interrupted() {
    await readBoard(instance);
    await add("second-task");
    return parts();
  }
  await add("first-task");
  const fetches = t.mock.method(globalThis, "fetch");

  const during = await render(h(Interrupted));
  assert.equal(fetches.mock.calls.filter((call) => call.arguments[1].method === "GET").length, 1);
  assert.match(during, /1 added by revision 1/);
  assert.match(during, /"children":"first-task"/);
  assert.doesNotMatch(during, /"children":"second-task"|by revision 2/);

  const next = await render(parts());
  assert.match(next, /2 added by revision 2/);
  assert.match(next, /"children":"second-task"/);
});
