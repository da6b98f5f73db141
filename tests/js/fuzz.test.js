// Seeded mutations for the module's two parsers. FUZZ_ROUNDS asks for a longer run.

import assert from "node:assert/strict";
import test from "node:test";
import { applyPatch, StateError } from "statekernel";

import { eventReader } from "../../client/js/statekernel-events.js";

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 1000);

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const oneOf = (choices) => choices[below(choices.length)];
const some = (most, make) => Array.from({ length: below(most + 1) }, make);

test("any bytes give the same events wherever they are cut", () => {
  const texts = ["data: ", "data", "event:", ":", " ", "\n", "\n\n", "\r", "\r\n", "é😀", "\ufeff"];
  const scraps = [...texts.map((text) => [...Buffer.from(text)]), [0], [0xff], [0xf0, 0x9f]];
  let seen = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const bytes = Uint8Array.from(some(40, () => oneOf(scraps)).flat());
    const read = eventReader();
    const events = [];
    for (let at = 0; at < bytes.length; ) events.push(...read(bytes.slice(at, (at += below(5)))));
    assert.deepEqual(events, eventReader()(bytes));
    seen += events.length;
  }
  assert.ok(seen > 0);
});

test("any patch gives JSON or a typed error, and changes no argument", () => {
  const steps = "a b 0 1 9 - -1 01 length __proto__ constructor ~ ~1".split(" ").concat("");
  const odd = [null, undefined, 1, "a", [], {}, ["add"], { toString: 1 }];
  const rarely = (usual) => (below(12) ? usual : oneOf(odd));
  const operation = () =>
    rarely({
      op: rarely(oneOf(["add", "replace", "remove"])),
      path: rarely(some(3, () => `/${oneOf(steps)}`).join("")),
      value: oneOf(odd),
    });
  const state = { a: [{ b: 1 }, [2]], b: { a: null } };
  for (let round = 0; round < ROUNDS; round++) {
    const patch = rarely(some(3, operation));
    const before = JSON.stringify([state, patch]);
    try {
      const after = applyPatch(state, patch);
      assert.deepEqual(after, JSON.parse(JSON.stringify(after)));
    } catch (error) {
      assert.ok(error instanceof StateError, `${error} for ${JSON.stringify(patch)}`);
    }
    assert.equal(JSON.stringify([state, patch]), before);
  }
});
