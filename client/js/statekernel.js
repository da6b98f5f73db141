// A worker's states, live, in a browser or in Node. All of a client's stores share one stream.

import { Caller, invalidInput } from "./statekernel-http.js";
import { createStore, pathOf } from "./statekernel-store.js";
import { SharedStream } from "./statekernel-stream.js";

export { StateError } from "./statekernel-http.js";
export { applyPatch } from "./statekernel-patch.js";

// The worker sends something every 15 seconds.
const SILENCE_SECONDS = 40;

export function connect({ url, token, silence = SILENCE_SECONDS } = {}) {
  if (!(silence > 0)) throw invalidInput("silence is a number of seconds, more than 0");
  const caller = new Caller(url, token);
  const stream = new SharedStream(caller, silence);
  const stores = new Map();
  return {
    request: (method, path, body, options) => caller.request(method, path, body, options),
    reconnect: () => stream.reopen(),
    store(state, instance) {
      const path = pathOf(state, instance);
      if (!stores.has(path)) stores.set(path, createStore(caller, stream, state, instance));
      return stores.get(path);
    },
  };
}
