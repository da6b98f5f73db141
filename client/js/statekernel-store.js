// What a program does with one instance. No member needs `this`, so each can be passed alone.

import { dispatch } from "./statekernel-dispatch.js";
import { invalidInput } from "./statekernel-http.js";
import { Replica } from "./statekernel-replica.js";
import { HeadWatch, QueryWatch } from "./statekernel-watch.js";

export function pathOf(state, instance) {
  // The worker judges names, but a URL with one of these would ask it for another route.
  if ([state, instance].some((name) => typeof name !== "string" || /^\.{0,2}$/.test(name))) {
    throw invalidInput("a state and an instance are each named by text, such as acme.board");
  }
  return `/v1/states/${encodeURIComponent(state)}/${encodeURIComponent(instance)}`;
}

function checkQuery(name, args) {
  if (typeof name !== "string" || !/^\w[\w.:-]*$/.test(name)) {
    throw invalidInput("a query is named as in its definition, such as ready");
  }
  if (args != null && (typeof args !== "object" || Array.isArray(args))) {
    throw invalidInput("a query's arguments are an object, such as { limit: 5 }");
  }
}

export function createStore(caller, stream, silence, state, instance) {
  const path = pathOf(state, instance);
  const replica = new Replica(stream, state, instance);
  const get = (route, parameters, signal) => {
    const given = Object.entries(parameters).filter(([, value]) => value != null);
    const query = given.length ? `?${new URLSearchParams(given)}` : "";
    return caller.read("GET", path + route + query, undefined, signal, silence);
  };
  // While the stream or any one member is held, the replica is, and so it keeps its store.
  replica.store = {
    read: ({ revision, pointer, signal } = {}) => get("", { revision, pointer }, signal),
    changes: ({ after, before, limit, newestFirst, path: pointer, signal } = {}) =>
      get("/changes", { after, before, limit, newest_first: newestFirst, path: pointer }, signal),
    dispatch: (event, payload, options) =>
      dispatch(caller, `${path}/dispatch`, event, payload, options),
    async query(name, args, { revision, signal } = {}) {
      checkQuery(name, args);
      return caller.read("POST", `${path}/query/${name}`, { args: args ?? {}, revision }, signal, silence);
    },
    watchQuery(name, args, listener) {
      checkQuery(name, args);
      return new QueryWatch({ state, instance, query: name, args }, listener).start(stream);
    },
    watchHead: (listener) => new HeadWatch({ state, instance }, listener).start(stream),
    getSnapshot: () => replica.snapshot,
    subscribe: (listener) => replica.listen("snapshot", listener),
    onChange: (listener) => replica.listen("change", listener),
    onResync: (listener) => replica.listen("resync", listener),
  };
  return replica.store;
}
