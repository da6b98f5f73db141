// A head or a query, watched on the shared stream without the state or its commits. A listener hears
// of each new value and each change in the connection, and never of the same one twice.

import { encode, invalidInput } from "./statekernel-http.js";
import { freeze, isSameError, notify } from "./statekernel-replica.js";

/** A member of the stream. Its kind adds the `item` to ask for, and what to do with the answers. */
class Watch {
  #listener;

  constructor(listener, latest) {
    if (typeof listener !== "function") throw new TypeError("a listener is a function");
    this.#listener = listener;
    this.latest = latest;
  }

  /** Gives a function that stops the watch. */
  start(stream) {
    stream.want(this, true);
    return () => {
      this.#listener = undefined;
      stream.want(this, false);
    };
  }

  publish(members) {
    this.latest = Object.freeze({ ...this.latest, ...members });
    if (this.#listener) notify(this.#listener, this.latest);
  }

  // Only an answer shows that it works again.
  connect() {}

  disconnect(error) {
    if (!isSameError(this.latest.error, error)) this.publish({ connected: false, error });
  }

  forget() {}
}

export class HeadWatch extends Watch {
  /** `names` are the state's and the instance's. */
  constructor(names, listener) {
    super(listener, { revision: undefined, cursor: undefined });
    this.names = names;
  }

  get item() {
    return JSON.stringify({ ...this.names, head: true, after: this.latest.cursor });
  }

  // A reason is told once.
  publish(members) {
    super.publish({ reason: undefined, ...members });
  }

  move({ revision, cursor, reason }) {
    if (this.latest.connected && cursor === this.latest.cursor && !reason) return;
    this.publish({ revision, cursor, reason, connected: true, error: undefined });
  }
}

export class QueryWatch extends Watch {
  #valueText;

  /** `asked` is the query's item in the stream's request. */
  constructor(asked, listener) {
    super(listener, { value: undefined, revision: undefined, cursor: undefined });
    this.item = encode(asked);
    // JSON.stringify escapes only lone surrogates. The worker would refuse the whole stream for one.
    if (/\\ud[89a-f]/.test(this.item.replaceAll("\\\\", ""))) {
      throw invalidInput("a query's arguments cannot hold a lone surrogate, such as half of an emoji");
    }
  }

  answer({ value, revision, cursor }, json) {
    // Each connection starts with an answer. Its text is compared, as `parse` may give any type.
    const text = json.slice(json.indexOf('"value"'));
    const same = text === this.#valueText;
    if (same && this.latest.connected) return;
    this.#valueText = text;
    value = same ? this.latest.value : freeze(value);
    this.publish({ value, revision, cursor, connected: true, error: undefined });
  }
}
