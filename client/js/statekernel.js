// A worker's states, live, in a browser or in Node. All of a client's stores share one stream.

import { Caller, invalidInput } from "./statekernel-http.js";
import { createStore, pathOf } from "./statekernel-store.js";
import { SharedStream } from "./statekernel-stream.js";

export { sessionHeaders, StateError } from "./statekernel-http.js";
export { parseJson, printJson } from "./statekernel-json.js";
export { applyPatch } from "./statekernel-patch.js";

// The worker sends something every 15 seconds.
const SILENCE_SECONDS = 40;

export function connect({ app, url, token, parse, silence = SILENCE_SECONDS } = {}) {
  if (!(silence > 0)) throw invalidInput("silence is a number of seconds, more than 0");
  const caller = new Caller(url, token, parse, app);
  const stream = new SharedStream(caller, silence);
  // Held weakly, or a server that reads an instance for each visitor would grow for ever.
  const stores = new Map();
  const unused = new FinalizationRegistry((path) => stores.get(path)?.deref() || stores.delete(path));
  return {
    request: (method, path, body, options) => caller.request(method, path, body, options),
    reconnect: () => stream.reopen(),
    store(state, instance) {
      const path = pathOf(state, instance);
      const known = stores.get(path)?.deref();
      if (known) return known;
      const store = createStore(caller, stream, silence, state, instance);
      stores.set(path, new WeakRef(store));
      unused.register(store, path);
      return store;
    },
  };
}
