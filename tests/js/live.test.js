import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { StateError, applyPatch, connect } from "statekernel";

import { relay, startGateway, startWorker, until } from "./servers.js";

const worker = await startWorker();
after(() => worker.close());
const direct = connect(worker);

let made = 0;
const fresh = () => `i${made++}`;
const tree = (client, instance = fresh()) => client.store("test.tree", instance);
const post = (instance, route, body) =>
  direct.request("POST", `/v1/states/test.tree/${instance}/${route}`, body);
const put = (id, value) => ({ event: "put", payload: { id: String(id), value } });
const range = (length, from = 0) => Array.from({ length }, (_, index) => from + index);
const reaches = (store, revision) => until(() => store.getSnapshot().revision === revision);
const subscribers = async () => (await direct.request("GET", "/v1/runtime")).subscribers;

function watch(t, store) {
  const seen = { snapshots: [], revisions: [], resyncs: [] };
  const ends = [
    store.subscribe((snapshot) => seen.snapshots.push(snapshot)),
    store.onChange((change) => seen.revisions.push(change.revision)),
    store.onResync((resync) => seen.resyncs.push(resync.reason)),
  ];
  seen.leave = () => ends.forEach((end) => end());
  t.after(() => {
    seen.leave();
    return until(() => !store.getSnapshot().state && !store.getSnapshot().error);
  });
  return seen;
}

function randomEdits(seed) {
  const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
  const keys = ["a", "b", "", "7", "-", "~1", "x/y", "__proto__", "constructor", "length", "é\n"];
  const key = () => keys[below(keys.length)];
  const leaf = () => [null, true, -1.5, below(99), "long text ".repeat(9), [], {}][below(7)];
  function edit(value) {
    if (value === null || typeof value !== "object") return leaf();
    const entries = Object.entries(value);
    const at = below(entries.length + 1);
    if (at === entries.length || below(5) === 0) entries.splice(at, 0, [key(), leaf()]);
    else if (below(6) === 0) entries.splice(at, 1);
    else entries[at][1] = edit(entries[at][1]);
    return Array.isArray(value) ? entries.map(([, part]) => part) : Object.fromEntries(entries);
  }
  let root = { list: [[], {}], map: { list: [] } };
  return () =>
    below(4) ? { event: "grow", payload: { root: (root = edit(edit(root))) } } : put(key(), leaf());
}

test("patches and snapshots agree with the worker over a random history", async (t) => {
  const name = fresh();
  const store = tree(direct, name);
  const seen = watch(t, store);
  await reaches(store, 0);
  const next = randomEdits(8);
  for (const _ of range(25)) await post(name, "batch", { events: range(8).map(next) });
  const { revision: head } = await post(name, "reset", {});
  await reaches(store, head);
  const states = [];
  for (const revision of range(head + 1)) states.push((await store.read({ revision })).state);
  const { changes } = await store.changes({ limit: 1000 });
  assert.ok(changes.length > 150);
  for (const { revision, patch } of changes) {
    assert.deepEqual(applyPatch(states[revision - 1], patch), states[revision]);
  }
  for (const { revision, state } of seen.snapshots) assert.deepEqual(state, states[revision]);
  assert.deepEqual([seen.revisions, seen.resyncs], [range(head, 1), []]);
});

test("a burst on a large state makes few snapshots, frozen and sharing", async (t) => {
  const name = fresh();
  const rows = Object.fromEntries(range(50_000).map((n) => [`k${n}`, { text: "x".repeat(85) }]));
  await post(name, "reset", { state: { rows } });
  const store = tree(direct, name);
  const seen = watch(t, store);
  await reaches(store, 1);
  const first = store.getSnapshot();
  await post(name, "batch", { events: range(500).map((n) => put(`k${n}`, { n })) });
  await reaches(store, 501);
  const { state } = store.getSnapshot();
  assert.deepEqual(seen.revisions, range(500, 2));
  assert.ok(seen.snapshots.length < 50);
  assert.deepEqual([state.rows.k499, first.state.rows.k499], [{ n: 499 }, rows.k499]);
  assert.equal(state.rows.k500, first.state.rows.k500);
  assert.ok([store.getSnapshot(), state.rows, state.rows.k1, state.rows.k500].every(Object.isFrozen));
});

test("twenty instances share one connection, which ends with the last listener", async (t) => {
  const gateway = await startGateway(t, worker);
  const client = connect(gateway);
  const names = range(20).map(fresh);
  const seen = names.map((name) => watch(t, tree(client, name)));
  for (const name of names) await post(name, "dispatch", put("name", name));
  for (const name of names) {
    await reaches(tree(client, name), 1);
    assert.deepEqual(tree(client, name).getSnapshot().state.rows, { name });
  }
  assert.equal(gateway.requests.length, 1);
  assert.equal(gateway.requests[0].headers["statekernel-browser"], "1");
  for (const each of seen) each.leave();
  await until(async () => (await subscribers()) === 0);
  assert.equal(tree(client, names[0]).getSnapshot().connected, false);
});

test("others coming and going lose and double nothing", async (t) => {
  const [client, name] = [connect(worker), fresh()];
  const store = tree(client, name);
  const seen = watch(t, store);
  await reaches(store, 0);
  for (const round of range(10)) {
    const other = tree(client);
    const visit = watch(t, other);
    const events = range(20, 20 * round).map((n) => put("n", n));
    await Promise.all([post(name, "batch", { events }), reaches(other, 0)]);
    visit.leave();
  }
  await reaches(store, 200);
  assert.deepEqual(seen.revisions, range(200, 1));
  assert.ok(seen.snapshots.every((snapshot) => snapshot.connected));
});

test("an instance that is refused, or a listener that throws, stops no other", async (t) => {
  const client = connect(worker);
  const [absent, store] = [client.store("test.absent", "a"), tree(client)];
  const reported = t.mock.method(console, "error", () => {});
  watch(t, absent);
  t.after(store.onChange(() => assert.fail("thrown")));
  const seen = watch(t, store);
  await reaches(store, 0);
  await store.dispatch("put", { id: "a", value: 1 });
  await reaches(store, 1);
  assert.deepEqual([seen.revisions, reported.mock.calls.length], [[1], 1]);
  await until(() => absent.getSnapshot().error?.code === "unknown-state");
});

test("a stream and a dispatch both outlast a killed worker", async (t) => {
  const store = tree(connect(worker));
  const seen = watch(t, store);
  await reaches(store, 0);
  await worker.order("kill");
  await until(() => !store.getSnapshot().connected);
  assert.equal(store.getSnapshot().error.code, "unavailable");
  assert.equal(store.getSnapshot().revision, 0);
  const unsent = store.dispatch("put", { id: "a", value: 0 }, { timeout: 0.05 });
  await assert.rejects(unsent, { code: "unavailable" });
  const receipt = store.dispatch("put", { id: "a", value: 1 }, { timeout: 60 });
  await worker.order("start");
  await reaches(store, (await receipt).revision);
  const { connected, error } = store.getSnapshot();
  assert.deepEqual([connected, error, seen.revisions, seen.resyncs], [true, undefined, [1], []]);
});

test("a silent connection is given up, and a pruned cursor resyncs", async (t) => {
  const name = fresh();
  let silent = false;
  const gateway = await startGateway(t, worker, (reply, response) => {
    response.writeHead(200, reply.headers);
    reply.on("data", (chunk) => silent || response.write(chunk));
  });
  const store = tree(connect({ ...gateway, silence: 0.3 }), name);
  const seen = watch(t, store);
  await reaches(store, 0);
  silent = true;
  await post(name, "batch", { events: range(9).map((n) => put("n", n)) });
  await post(name, "prune", { retention: { revisions: 2 } });
  await until(() => /gone silent/.test(store.getSnapshot().error?.message));
  silent = false;
  await reaches(store, 9);
  assert.deepEqual(store.getSnapshot().state.rows, { n: 8 });
  assert.deepEqual([seen.revisions, seen.resyncs], [[], ["revision-pruned"]]);
});

test("a read that hangs fails, before its answer or in the middle of it", async (t) => {
  const gateway = await startGateway(t, worker, (reply, response, number) => {
    if (number === 2) response.writeHead(200, reply.headers).write("{");
  });
  const store = tree(connect({ ...gateway, silence: 0.2 }));
  for (const read of [store.read, store.changes]) {
    await assert.rejects(read(), { code: "unavailable", message: /has not answered for 0.2 s/ });
  }
});

test("a watched head follows commits, and says once that the history is another", async (t) => {
  const [name, heads] = [fresh(), []];
  t.after(tree(direct, name).watchHead(({ revision, reason }) => heads.push([revision, reason])));
  const steps = [
    () => {},
    () => post(name, "dispatch", put("a", 1)),
    () => direct.request("DELETE", `/v1/states/test.tree/${name}`),
    () => post(name, "dispatch", put("b", 1)),
  ];
  for (const [done, step] of steps.entries()) {
    await step();
    await until(() => heads.length > done);
  }
  assert.deepEqual(heads, [[0, undefined], [1, undefined], [0, "cursor-invalid"], [1, undefined]]);
});

test("a patch that does not fit is mended by a whole state", async (t) => {
  const gateway = await startGateway(t, worker, (reply, response) => {
    response.writeHead(200, reply.headers);
    reply.on("data", (chunk) => response.write(String(chunk).replace('"/rows', '"/no/rows')));
  });
  const name = fresh();
  const store = tree(connect(gateway), name);
  const seen = watch(t, store);
  await reaches(store, 0);
  await post(name, "dispatch", put("a", 1));
  await reaches(store, 1);
  assert.deepEqual([store.getSnapshot().state.rows, seen.resyncs], [{ a: 1 }, ["patch-failed"]]);
});

function pausesAskedFor(t) {
  const timers = t.mock.method(globalThis, "setTimeout");
  const retries = () => timers.mock.calls.filter((call) => /reopen\(\)$/.test(call.arguments[0]));
  return () => retries().map((call) => call.arguments[1]);
}

test("reconnections back off", async (t) => {
  const pauses = pausesAskedFor(t);
  const gateway = await startGateway(t, worker, (_, response) => response.writeHead(502).end());
  watch(t, tree(connect(gateway)));
  await until(() => pauses().length >= 4);
  pauses().forEach((pause, n) => assert.ok(pause >= 50 * 2 ** n && pause <= 100 * 2 ** n));
});

test("a wrong token is reported, and tried again only slowly or when asked", async (t) => {
  const pauses = pausesAskedFor(t);
  const gateway = await startGateway(t, worker);
  const client = connect({ url: gateway.url, token: "wrong" });
  const store = tree(client);
  watch(t, store);
  await until(() => store.getSnapshot().error?.code === "unauthorized");
  assert.deepEqual([pauses(), gateway.requests.length], [[30_000], 1]);
  client.reconnect();
  await until(() => gateway.requests.length === 2);
});

test("a lost receipt is fetched again under the same key", async (t) => {
  const gateway = await startGateway(t, worker, (reply, response, number) =>
    number === 1 ? response.destroy() : relay(reply, response),
  );
  const payload = { id: "a", value: 1 };
  const sending = tree(connect(gateway)).dispatch("put", payload, { timeout: 60 });
  payload.value = 2;
  const { revision, replayed } = await sending;
  assert.deepEqual([revision, replayed, gateway.requests.length], [1, true, 2]);
});

for (const [fate, answer] of Object.entries({
  lost: (_, response) => response.writeHead(502).end(),
  "never sent": () => {},
  "someone else's": (_, response) => response.end("{}"),
})) {
  test(`if every answer is ${fate}, the outcome is unknown and the key settles it`, async (t) => {
    const [name, payload] = [fresh(), { id: "a", value: 1 }];
    const store = tree(connect(await startGateway(t, worker, answer)), name);
    const error = await store.dispatch("put", payload, { timeout: 0.2 }).catch((error) => error);
    assert.equal(error.code, "outcome-unknown");
    assert.equal((await tree(direct, name).dispatch("put", payload, { key: error.key })).revision, 1);
    assert.equal((await tree(direct, name).read()).revision, 1);
  });
}

test("refusals are typed, carry their members and commit nothing", async () => {
  const store = tree(direct);
  const send = (value, options) => store.dispatch("put", { id: "a", value }, options);
  await assert.rejects(send("refuse"), { code: "rejected", status: 422, data: { id: "a" } });
  await assert.rejects(send(1, { expectedRevision: 5 }), { code: "revision-conflict", head: 0 });
  await assert.rejects(send(1, { timeout: NaN }), { code: "invalid-input" });
  for (const value of [NaN, new Map()]) await assert.rejects(send(value), { code: "invalid-input" });
  await assert.rejects(store.read({ revision: 1 }), StateError);
  await assert.rejects(direct.request("GET", "healthz"), { code: "invalid-input" });
  await assert.rejects(store.read({ signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.equal((await store.read()).revision, 0);
});

test("a part of an old revision and a page of history can be read", async () => {
  const store = tree(direct);
  for (const value of [1, 2, 3]) await store.dispatch("put", { id: "a&b", value });
  assert.equal((await store.read({ revision: 2, pointer: "/rows/a&b" })).state, 2);
  const { changes, head } = await store.changes({ before: 3, limit: 1, newestFirst: true });
  assert.deepEqual([changes.map((change) => change.revision), head], [[2], 3]);
  await store.dispatch("put", { id: "c&d", value: 1 }, { by: "a page" });
  const page = await store.changes({ path: "/rows/c&d" });
  assert.deepEqual(page.changes.map((change) => [change.revision, change.by]), [[4, "a page"]]);
});

function watchQuery(t, store, name, args) {
  const seen = [];
  const stop = store.watchQuery(name, args, (snapshot) => seen.push(snapshot));
  t.after(stop);
  const values = () => seen.map(({ value, error }) => error?.code ?? value);
  return { seen, stop, values, hears: (value) => until(() => values().at(-1) === value) };
}

test("a query answers for the head or an old revision, and its refusals are typed", async () => {
  const store = tree(direct);
  await store.dispatch("put", { id: "a&b", value: 1 });
  const { cursor } = await store.dispatch("put", { id: "a&b", value: 2 });
  assert.deepEqual(await store.query("row", { id: "a&b" }), { revision: 2, cursor, value: 2 });
  assert.equal((await store.query("row", { id: "a&b" }, { revision: 1 })).value, 1);
  assert.equal((await store.query("successor")).value, 1);
  await assert.rejects(store.query("row", { id: "b" }), { code: "rejected", data: { id: "b" } });
  await assert.rejects(store.query("row", { di: "b" }), { name: "StateError", message: /'di'/ });
  await assert.rejects(store.query("wor"), { name: "StateError", message: /'wor'/ });
  await assert.rejects(store.query("successor", {}, { signal: AbortSignal.abort() }), { name: "AbortError" });
});

test("a watched query gives each new value once, on the shared stream and without the state", async (t) => {
  let received = "";
  const gateway = await startGateway(t, worker, (reply, response) => {
    relay(reply.on("data", (chunk) => (received += chunk)), response);
  });
  const [client, name] = [connect(gateway), fresh()];
  await post(name, "batch", { events: [put("a", { n: 1 }), put("b", 1), put("c", "unasked")] });
  const a = watchQuery(t, tree(client, name), "row", { id: "a" });
  const b = watchQuery(t, tree(client, name), "row", { id: "b" });
  await b.hears(1);
  await post(name, "dispatch", put("b", 2));
  await b.hears(2);
  assert.equal(gateway.requests.length, 1);
  // A new member opens the stream again, and the worker then repeats every answer.
  const other = tree(client);
  watch(t, other);
  await reaches(other, 0);
  await until(() => received.split('{"n":1}').length === 3);
  b.stop();
  const { cursor } = (await post(name, "batch", { events: [put("b", 3), put("a", 2)] })).receipts[1];
  await a.hears(2);
  assert.deepEqual([a.values(), b.values()], [[{ n: 1 }, 2], [1, 2]]);
  assert.deepEqual(a.seen[1], { value: 2, revision: 6, cursor, connected: true, error: undefined });
  assert.ok([a.seen[0], a.seen[0].value].every(Object.isFrozen));
  assert.doesNotMatch(received, /unasked/);
});

test("a watched query keeps its value while the worker is down, and then goes on", async (t) => {
  const store = tree(connect(worker));
  await store.dispatch("put", { id: "a", value: [1] });
  const { seen, hears } = watchQuery(t, store, "row", { id: "a" });
  await until(() => seen.length);
  await worker.order("kill");
  await hears("unavailable");
  await worker.order("start");
  await until(() => seen.at(-1).connected);
  assert.ok(seen.every(({ value, connected, error }) => value === seen[0].value && connected === !error));
  await store.dispatch("put", { id: "a", value: 2 });
  await hears(2);
});

test("a query that fails stops no other, and one that rejected is asked again", async (t) => {
  const [store, id] = [tree(connect(worker)), "😀 \\ud83d"];
  const reported = t.mock.method(console, "error", () => {});
  t.after(store.watchQuery("successor", {}, () => assert.fail("thrown")));
  const wrong = [["wor"], ["row", { id: 1 }]].map((asked) => watchQuery(t, store, ...asked));
  const [absent, sound] = [watchQuery(t, store, "row", { id }), watchQuery(t, store, "successor")];
  await absent.hears("rejected");
  await store.dispatch("put", { id, value: 1 });
  await absent.hears(1);
  assert.deepEqual([absent.values(), sound.values()], [["rejected", 1], [1]]);
  assert.equal(reported.mock.calls.length, 1);
  for (const { values } of wrong) assert.deepEqual(values(), ["invalid-input"]);
});

test("a large integer is exact wherever it arrives, and when it is sent back", async (t) => {
  const [instance, id] = [fresh(), 1767225600123456789n];
  const store = tree(connect(worker), instance);
  const path = `${worker.url}/v1/states/test.tree/${instance}`;
  const headers = { authorization: `Bearer ${worker.token}`, "content-type": "application/json" };
  const value = { id, low: -(2n ** 80n), safe: 2 ** 53 - 1, float: 1e300, text: `${id}` };
  const text = `{"id":${id},"low":${value.low},"safe":${value.safe},"float":1e300,"text":"${id}"}`;
  watch(t, store);
  await reaches(store, 0);
  const body = `{"event":"put","payload":{"id":"a","value":${text}}}`;
  await fetch(`${path}/dispatch`, { method: "POST", headers, body });

  const { state } = await store.read();
  assert.deepEqual(state.rows.a, value);
  await store.dispatch("put", { id: "b", value: state.rows.a }, { timeout: 60 });
  assert.ok((await (await fetch(path, { headers })).text()).includes(`"b":${text}`));
  await reaches(store, 2);
  assert.deepEqual(store.getSnapshot().state.rows, { a: value, b: value });
  assert.deepEqual((await store.changes({ after: 1 })).changes[0].payload.value, value);
  assert.equal((await store.query("successor", { n: id })).value, id + 1n);
  await watchQuery(t, store, "successor", { n: id }).hears(id + 1n);
});

test("a query's answers are read with the client's parse", async (t) => {
  const parse = (text) => JSON.parse(text.replace(/\d{16,}(?=}$)/, '"$&"'));
  const [store, args] = [tree(connect({ ...worker, parse })), { n: 2 ** 53 }];
  assert.equal((await store.query("successor", args)).value, "9007199254740993");
  const { hears } = watchQuery(t, store, "successor", args);
  args.n = 0;
  await hears("9007199254740993");
});

test("a client lets go of a store, unless it is held or listened to", async (t) => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const [client, heard, held] = [connect(worker), fresh(), fresh()];
  t.after(tree(client, heard).subscribe(() => {}));
  const { subscribe } = tree(client, held);
  const unused = new WeakRef(tree(client));
  await until(() => tree(client, heard).getSnapshot().revision === 0);
  await until(() => (collect(), !unused.deref()));
  assert.equal(tree(client, heard).getSnapshot().revision, 0);
  assert.equal(tree(client, held).subscribe, subscribe);
});

// Node 18 runs `after` only once nothing is left running, so the last test stops the worker.
test("no stream is left open", async (t) => {
  t.after(() => worker.close());
  await until(async () => (await subscribers()) === 0);
});
