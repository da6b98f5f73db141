import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import test from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { JSDOM } from "jsdom";
import { StrictMode, createElement as h } from "react";
import { hydrateRoot } from "react-dom/client";
import { renderToString } from "react-dom/server";
import { connect } from "statekernel";

import { LiveBoard } from "./client.js";

const client = connect({ url: process.env.STATEKERNEL_URL, token: process.env.STATEKERNEL_TOKEN });

test("the board hydrates, then renders each new revision", { timeout: 60_000 }, async (t) => {
  const complaints = t.mock.method(console, "error");
  const until = async (condition) => {
    while (!condition()) await pause(5, null, { signal: t.signal });
  };
  const instance = randomUUID();
  const store = client.store("acme.board", instance);
  const add = (id) => store.dispatch("task_added", { id, title: id });
  await add("a");
  const page = h(StrictMode, null, h(LiveBoard, { client, instance, initial: await store.read() }));
  globalThis.window = new JSDOM(`<main>${renderToString(page)}</main>`).window;
  const main = window.document.querySelector("main");
  assert.equal(main.textContent, "Revision 1a");

  const root = hydrateRoot(main, page, { onRecoverableError: console.error });
  t.after(() => root.unmount());
  await add("b");
  await until(() => main.textContent === "Revision 2ab");
  await add("<i>c</i>");
  await until(() => main.textContent === "Revision 3ab<i>c</i>");
  main.querySelector("button").click();
  await until(() => main.textContent.startsWith("Revision 4"));
  const disabled = [...main.querySelectorAll("button")].map((button) => button.disabled);
  assert.deepEqual([disabled, complaints.mock.calls.length], [[true, false, false], 0]);
});
