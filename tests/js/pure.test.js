import assert from "node:assert/strict";
import test from "node:test";
import { applyPatch, connect, parseJson, printJson } from "statekernel";

import { eventReader } from "../../client/js/statekernel-events.js";

const bytes = (text) => new TextEncoder().encode(text);

test("a patch shares what it does not change, and changes no argument", () => {
  const state = { kept: { a: 1 }, list: [{ b: 1 }, 2] };
  const patch = [
    { op: "add", path: "/new", value: { c: [] } },
    { op: "add", path: "/new/c/-", value: 1 },
    { op: "add", path: "/list/0", value: 0 },
    { op: "remove", path: "/list/2" },
    { op: "add", path: "/a~1b~01", value: null },
  ];
  const before = structuredClone({ state, patch });
  const next = applyPatch(state, patch);
  assert.deepEqual(next, { kept: { a: 1 }, list: [0, { b: 1 }], new: { c: [1] }, "a/b~1": null });
  assert.equal(next.kept, state.kept);
  assert.equal(next.list[1], state.list[0]);
  assert.deepEqual({ state, patch }, before);
});

test("__proto__ and constructor are only data", () => {
  const next = applyPatch({}, [
    { op: "add", path: "/__proto__", value: {} },
    { op: "add", path: "/__proto__/x", value: 1 },
    { op: "add", path: "/constructor", value: 2 },
  ]);
  const again = applyPatch(next, [{ op: "replace", path: "/__proto__/x", value: 3 }]);
  assert.equal(JSON.stringify(again), '{"__proto__":{"x":3},"constructor":2}');
  assert.equal(Object.getPrototypeOf(again), Object.prototype);
  assert.equal({}.x, undefined);
});

test("a patch that does not fit is refused", () => {
  const paths = ["/__proto__/x", "/constructor/prototype/x", "/n/x", "/list/2", "/list/length", "n"];
  const operations = [
    ...paths.map((path) => ({ op: "add", path, value: 1 })),
    ...["", "/absent", "/list/1", "/list/00", "/toString"].map((path) => ({ op: "remove", path })),
    { op: "replace", path: "/absent", value: 1 },
    { op: "replace", path: "/n" },
    { op: "move", path: "/n", from: "/list" },
  ];
  for (const operation of operations) {
    assert.throws(() => applyPatch({ n: 1, list: [1] }, [operation]), { code: "invalid-input" });
  }
});

test("a float stays a number however it is spelt, and only JSON is parsed", () => {
  const floats = "[9007199254740993.0, 12345678901234567890e2, 1E+20, -0]";
  assert.deepEqual(parseJson(floats), JSON.parse(floats));
  for (const text of ["{12345678901234567890:1}", "012345678901234567890", "[12345678901234567890"]) {
    assert.throws(() => parseJson(text), SyntaxError);
  }
});

test("a large integer is exact beside a long string of escapes", () => {
  const value = ['"\\'.repeat(1 << 20), 2n ** 64n];
  assert.deepEqual(parseJson(printJson(value)), value);
});

test("a BigInt is written as a number even if the program gave it a toJSON", (t) => {
  BigInt.prototype.toJSON = () => "text";
  t.after(() => delete BigInt.prototype.toJSON);
  assert.equal(printJson({ id: 2n ** 64n, at: new Date(0) }), '{"id":18446744073709551616,"at":"1970-01-01T00:00:00.000Z"}');
});

test("events are the same wherever the bytes are cut, with any line ending", () => {
  const lines = [": ping", "", "id: 1", "event: a", "data: é😀", "data:  b", "", "data:c", "", "data: x"];
  for (const ending of ["\n", "\r\n", "\r"]) {
    const whole = bytes(lines.join(ending));
    for (let first = 0; first < whole.length; first++) {
      for (let second = first; second < whole.length; second++) {
        const chunks = [[0, first], [first, second], [second]].map((cut) => whole.subarray(...cut));
        assert.deepEqual(chunks.flatMap(eventReader()), [
          { event: "a", data: "é😀\n b" },
          { event: "message", data: "c" },
        ]);
      }
    }
  }
});

// Scanning the line again for each chunk would read a terabyte, and outlast the run's timeout.
test("a 16 MB event arrives whole in 128-byte chunks", () => {
  const data = "x".repeat(16 << 20);
  const [whole, read, events] = [bytes(`data: ${data}\n\n`), eventReader(), []];
  for (let at = 0; at < whole.length; at += 128) events.push(...read(whole.subarray(at, at + 128)));
  assert.ok(events.length === 1 && events[0].data === data);
});

test("bad arguments are refused before anything is sent", async () => {
  const refused = { code: "invalid-input" };
  const url = "http://127.0.0.1:1";
  for (const options of [{}, { url: "localhost:7457" }, { url, token: "a\nb" }, { url, silence: 0 }]) {
    assert.throws(() => connect(options), refused);
  }
  for (const name of ["", "..", undefined]) assert.throws(() => connect({ url }).store("a", name), refused);
  const { query, watchQuery } = connect({ url }).store("a", "b");
  for (const [name, args] of [[""], [".."], ["a/stream"], [7], ["a", [1]], ["a", "b"], ["a", { n: NaN }]]) {
    await assert.rejects(query(name, args), refused);
    assert.throws(() => watchQuery(name, args, () => {}), refused);
  }
  for (const text of ["\ud83d", "\\\ude00"]) assert.throws(() => watchQuery("a", { text }, () => {}), refused);
  assert.throws(() => watchQuery("a", () => {}), refused);
  assert.throws(() => watchQuery("a", {}), TypeError);
});
