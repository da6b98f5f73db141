// One connection for all the replicas, heads and queries that someone listens to. It is always
// opened from their cursors, and an abandoned one is not read again, so no commit is lost or doubled.

import { eventReader } from "./statekernel-events.js";
import { StateError, Unanswered, errorOf, later } from "./statekernel-http.js";
import { pollPause, takeSlot } from "./statekernel-slots.js";

// In seconds.
const GATHER = 0.01;
const FIRST_PAUSE = 0.1;
const LONGEST_PAUSE = 5;
const REFUSED_PAUSE = 30;

const POLLED = Symbol();

export class SharedStream {
  #caller;
  #silence;
  #wanted = new Set();
  #members = [];
  #connection;
  #gathering;
  #retry;
  #pause = FIRST_PAUSE;

  constructor(caller, silence) {
    this.#caller = caller;
    this.#silence = silence;
  }

  /** Takes effect shortly, together with others; leaving and coming back meanwhile costs nothing. */
  want(member, wanted) {
    if (wanted) this.#wanted.add(member);
    else this.#wanted.delete(member);
    this.#gathering ??= later(GATHER, () => {
      this.#gathering = undefined;
      const kept = this.#members.filter((member) => this.#wanted.has(member)).length;
      if (kept !== this.#members.length || kept !== this.#wanted.size) this.reopen();
    });
  }

  reopen() {
    clearTimeout(this.#retry);
    this.#retry = undefined;
    this.#connection?.abort();
    this.#connection = undefined;
    for (const member of this.#members) if (!this.#wanted.has(member)) member.forget();
    this.#members = [...this.#wanted];
    if (this.#members.length) this.#keep(this.#members);
    else this.#pause = FIRST_PAUSE;
  }

  async #keep(members) {
    const connection = (this.#connection = new AbortController());
    const began = performance.now();
    const failure = await this.#listen(members, connection).catch((error) => error);
    connection.abort();
    if (connection !== this.#connection) return;
    if (failure === POLLED) {
      clearTimeout(this.#retry);
      this.#pause = FIRST_PAUSE;
      return this.#retryIn(pollPause());
    }
    // A connection that opens only to fail must not restart the backoff.
    if (performance.now() - began > 2000 * LONGEST_PAUSE) this.#pause = FIRST_PAUSE;
    clearTimeout(this.#retry);
    this.#retryIn(failure?.status < 500 ? REFUSED_PAUSE : this.#nextPause(LONGEST_PAUSE));
    if (failure) for (const member of members) member.disconnect(failure);
  }

  /** Resolves if every member was dropped or was `POLLED`, and otherwise rejects with why it ended. */
  async #listen(members, connection) {
    const { signal } = connection;
    let watchdog;
    const expectMore = () => {
      clearTimeout(watchdog);
      watchdog = later(this.#silence, () => connection.abort(new Unanswered("has gone silent")));
    };
    const changeSlot = () => this.reopen();
    try {
      expectMore();
      globalThis.document?.addEventListener("visibilitychange", changeSlot);
      const once = Boolean(globalThis.location) && !(await takeSlot(signal));
      const items = members.map((member) => member.item).join();
      const body = `{"instances":[${items}]${once ? ',"once":true' : ""}}`;
      const reader = (await this.#caller.open("POST", "/v1/stream", body, signal)).body.getReader();
      const eventsIn = eventReader();
      let current;
      for (let following = members.length; following > 0; ) {
        const { done, value } = await reader.read();
        if (done && once) return POLLED;
        if (done) throw new Unanswered("ended the stream");
        expectMore();
        for (const { event, data } of eventsIn(value)) {
          signal.throwIfAborted();
          const content = this.#caller.parse(data);
          if (event === "problem") throw errorOf(content);
          if (event === "instance") (current = members[content]).connect();
          if (event === "change") current.advance(content);
          if (event === "snapshot" || event === "resync") current.replace(content);
          if (event === "answer") current.answer(content, data);
          if (event === "head") current.move(content);
          if (event === "dropped") {
            following -= 1;
            this.#drop(members[content.index], errorOf(content.problem));
          }
        }
      }
    } catch (error) {
      const reason = signal.aborted ? signal.reason : error;
      throw reason instanceof StateError ? reason : new Unanswered("broke off the stream");
    } finally {
      clearTimeout(watchdog);
      globalThis.document?.removeEventListener("visibilitychange", changeSlot);
    }
  }

  // A refusal stands until the next connection. A fault in the worker may pass by itself, and so may
  // what a query says of today's state.
  #drop(member, error) {
    member.disconnect(error);
    const mayPass = error.status >= 500 || ["rejected", "budget-exceeded"].includes(error.code);
    if (mayPass && !this.#retry) this.#retryIn(this.#nextPause(REFUSED_PAUSE));
  }

  #nextPause(longest) {
    const pause = Math.min(this.#pause, longest);
    this.#pause = 2 * pause;
    return pause * (0.5 + Math.random() / 2);
  }

  #retryIn(seconds) {
    this.#retry = later(seconds, () => this.reopen());
  }
}
