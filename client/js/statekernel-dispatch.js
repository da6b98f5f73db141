// One write, sent under one key until it is answered or its time is up. It is reported as not
// made only if no attempt can have made it.

import { StateError, Unanswered, encode, invalidInput, later } from "./statekernel-http.js";
import { randomHex } from "./statekernel-json.js";

const DEFAULT_SECONDS = 10;
const GRACE = 0.5; // For the worker's own verdict, at the deadline, to arrive.
const FIRST_PAUSE = 0.02;
const LONGEST_PAUSE = 0.5;
// The worker makes these refusals only after finding that the key has no receipt.
const CONCLUSIVE = new Set([
  "idempotency-conflict",
  "invalid-event",
  "invalid-state",
  "migration-failure",
  "migration-missing",
  "reducer-failure",
  "rejected",
  "revision-conflict",
]);

export async function dispatch(caller, path, event, payload, options = {}) {
  const { key: given, expectedRevision, timeout, by } = options;
  if (timeout !== undefined && !(Number.isFinite(timeout) && timeout > 0)) {
    throw invalidInput("timeout is a number of seconds, more than 0");
  }
  const key = given ?? randomHex();
  // Encoded once, since every attempt must be the same write, whatever becomes of `payload`.
  const write = encode({ event, payload, key, expected_revision: expectedRevision, by });
  const ends = performance.now() / 1000 + (timeout ?? DEFAULT_SECONDS);
  const left = () => Math.max(0, ends - performance.now() / 1000);
  let inDoubt = false;
  for (let pause = FIRST_PAUSE; ; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    try {
      const body = timeout ? `${write.slice(0, -1)},"timeout":${left()}}` : write;
      return await attempt(caller, path, body, left() + GRACE);
    } catch (error) {
      const unknown = error.code === "outcome-unknown";
      inDoubt ||= unknown || error.sent === true;
      if (!(unknown || error instanceof Unanswered) || left() <= pause) {
        throw inDoubt && !CONCLUSIVE.has(error.code) ? outcomeUnknown(error, key) : error;
      }
    }
    await new Promise((resume) => later(pause, resume));
  }
}

async function attempt(caller, path, body, seconds) {
  const limit = new AbortController();
  const timer = later(seconds, () => limit.abort(new Unanswered("did not answer in time")));
  try {
    const receipt = await caller.send("POST", path, body, limit.signal);
    if (typeof receipt?.cursor !== "string") throw new Unanswered("gave no receipt");
    return receipt;
  } finally {
    clearTimeout(timer);
  }
}

function outcomeUnknown(cause, key) {
  const message = `the event may be committed; dispatch it again with this error's key (${cause.message})`;
  return new StateError("outcome-unknown", 504, message, { key, cause });
}
