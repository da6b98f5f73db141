// Server components. All that one request renders shows one revision, read once.

import { cache, createElement as h } from "react";
import { connect } from "statekernel";

// The token stays on the server.
const client = connect({ url: process.env.STATEKERNEL_URL, token: process.env.STATEKERNEL_TOKEN });

/** React keeps the first answer for the rest of the request, so a later write cannot move it. */
export const readBoard = cache((instance) => client.store("acme.board", instance).read());

export async function Summary({ instance }) {
  const { revision, state } = await readBoard(instance);
  return h("h1", null, `${state.total} added by revision ${revision}`);
}

export async function Tasks({ instance }) {
  const { state } = await readBoard(instance);
  const items = Object.entries(state.tasks).map(([id, task]) => h("li", { key: id }, task.title));
  return h("ul", null, items);
}
