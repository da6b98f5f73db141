// Where one instance's head is, watched on the shared stream without its state or its commits.

import { isSameError, notify } from "./statekernel-replica.js";

/** `names` are the state's and the instance's. Gives a function that stops the watch. */
export function watchHead(stream, names, listener) {
  if (typeof listener !== "function") throw new TypeError("a listener is a function");
  let latest = { revision: undefined, cursor: undefined };
  let stopped = false;
  const publish = (members) => {
    latest = Object.freeze({ ...latest, reason: undefined, ...members });
    if (!stopped) notify(listener, latest);
  };
  const member = {
    get item() {
      return JSON.stringify({ ...names, head: true, after: latest.cursor });
    },
    connect() {},
    disconnect(error) {
      if (!isSameError(latest.error, error)) publish({ connected: false, error });
    },
    move({ revision, cursor, reason }) {
      if (latest.connected && cursor === latest.cursor && !reason) return;
      publish({ revision, cursor, reason, connected: true, error: undefined });
    },
    forget() {},
  };
  stream.want(member, true);
  return () => {
    stopped = true;
    stream.want(member, false);
  };
}
