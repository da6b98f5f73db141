// A typed Node client of the tracker. With `statekernel serve examples/tracker.py` running:
//
//   npm install && npm run types && npm start

import { connect } from "statekernel";
import type { States } from "./states.js";

const tracker = connect<States>({ app: "acme" }).store("acme.tracker", "demo");

await tracker.dispatch("added", { id: "docs", title: "Write docs" }, { key: "add:docs" });
const { value } = await tracker.query("ready", { limit: 5 });
for (const [id, issue] of value) console.log(`${id}: ${issue.title}, priority ${issue.priority}`);
