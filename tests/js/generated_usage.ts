// Checked by tsc against the types of typed_app.py and the kits. Each line that must not compile says so.

import { connect, type StoreOf } from "statekernel";
import type { States } from "./states.js";

const client = connect<States>({ app: "acme" });
const zoo: StoreOf<States["acme.zoo"]> = client.store("acme.zoo", "a");
// @ts-expect-error: no such state
client.store("acme.farm", "a");

await zoo.dispatch("adopted", { pet: { type: "cat" }, colour: "red" });
await zoo.dispatch("a-b.c");
// @ts-expect-error: no such event
await zoo.dispatch("ordered", {});
// @ts-expect-error: the payload is needed
await zoo.dispatch("adopted");
// @ts-expect-error: a field is missing
await zoo.dispatch("adopted", { colour: "red" });
// @ts-expect-error: no such field
await zoo.dispatch("adopted", { pet: { type: "cat" }, color: "red" });
// @ts-expect-error: a dog's field
await zoo.dispatch("adopted", { pet: { type: "cat", tricks: 1 } });
// @ts-expect-error: not in the enum
await zoo.dispatch("adopted", { pet: { type: "cat" }, colour: "blue" });
// @ts-expect-error: it has no fields
await zoo.dispatch("a-b.c", { any: 1 });

const [pet] = (await zoo.query("pets", { kind: "cat" })).value;
if (pet.type === "cat") pet.lives satisfies number;
// @ts-expect-error: a dog omits its defaults
else pet.tricks satisfies number;
(await zoo.query("both", { a: { number: 1 }, b: { text: "" } })).value satisfies null;
await zoo.query("everything");
// @ts-expect-error: no such query
await zoo.query("cats");
// @ts-expect-error: an argument is missing
await zoo.query("pets", { limit: 1 });
// @ts-expect-error: of the wrong type
zoo.watchQuery("pets", { kind: "cat", limit: "1" }, () => {});
// @ts-expect-error: it takes none
await zoo.query("everything", { limit: 1 });

const { state } = await zoo.read();
state.tree.children[0].children satisfies unknown[];
[state.item.number, state.point[1], state.box.value] satisfies number[];
[state.items.a.text, state.pair[0], state.reserved.tags[0], state.log[0]] satisfies string[];
// @ts-expect-error: it may be unset
state.box.unset satisfies number;
state.serial satisfies number | bigint;
// @ts-expect-error: its bound lets it be a bigint
state.serial satisfies number;
// @ts-expect-error: renamed
state.by_colour;
zoo.onChange((change) => change.event === "adopted" && change.payload.pet.type);

const order = client.store("acme.order", "a");
await order.dispatch("ordered", { line: { SKU: "a", price: "1.5" } });
// @ts-expect-error: it goes by its alias
await order.dispatch("ordered", { line: { sku: "a" } });
// @ts-expect-error: it has no queries
await order.query("pets");
(await order.read()).state.parent?.lines[0].SKU satisfies string | undefined;
(await order.read()).state.by_code.a satisfies number;

await client.store("acme.kv", "a").dispatch("commit", { seen: {}, ops: [{ op: "set", key: "a", value: [1] }] });
// @ts-expect-error: a value is needed
await client.store("acme.kv", "a").dispatch("set", { key: "a" });
await client.store("acme.queue", "a").dispatch("list-dead");
// @ts-expect-error: a priority is a number
await client.store("acme.queue", "a").dispatch("put", { item: 1, priority: "high" });
