// Seeded mutations for the module's parsers. FUZZ_ROUNDS asks for a longer run.

import assert from "node:assert/strict";
import test from "node:test";
import { applyPatch, parseJson, printJson, StateError } from "statekernel";

import { eventReader } from "../../client/js/statekernel-events.js";

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 1000);

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
const oneOf = (choices) => choices[below(choices.length)];
const some = (most, make) => Array.from({ length: below(most + 1) }, make);

test("any value comes back from its JSON, whatever its strings look like", () => {
  const text = () => some(5, () => oneOf(['"', "\\", "\n", ":12345678901234567890", ",", "u0022", "é"])).join("");
  const numbers = [0, -1.5, 1e300, 0.12345678901234568, 2 ** 53 - 1, 1 - 2 ** 53, 2n ** 53n, -(2n ** 53n), 7n ** 99n];
  function value(depth) {
    const part = () => value(depth - 1);
    const record = () => Object.fromEntries(some(4, () => [oneOf([text(), "__proto__", "7"]), part()]));
    return oneOf([text, () => oneOf(numbers), () => null, ...(depth ? [record, () => some(4, part)] : [])])();
  }
  for (let round = 0; round < ROUNDS; round++) {
    const given = value(3);
    assert.deepEqual(parseJson(printJson(given, below(3))), given);
  }
});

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
