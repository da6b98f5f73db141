// A browser allows six connections to a host across all of its tabs, and a stream keeps one. So the
// pages of an origin share a few slots, as Web Locks, and a client that has none polls instead.

const SHOWN_SLOTS = ["statekernel-stream-1", "statekernel-stream-2"];
// Tabs in the background have their own, so that they never keep one from a page that is in sight.
const HIDDEN_SLOTS = ["statekernel-stream-hidden"];

const isHidden = () => globalThis.document?.hidden === true;

/** In seconds. */
export const pollPause = () => (isHidden() ? 3 : 0.5);

/** Whether a stream may stay open until `signal` aborts. A page on plain HTTP has no locks, and so no slot. */
export async function takeSlot(signal) {
  for (const name of isHidden() ? HIDDEN_SLOTS : SHOWN_SLOTS) {
    if (await hold(name, signal)) return true;
  }
  return false;
}

function hold(name, signal) {
  return new Promise((answer) => {
    async function keep(lock) {
      answer(Boolean(lock));
      if (lock && !signal.aborted) await new Promise((end) => signal.addEventListener("abort", end));
    }
    if (!globalThis.navigator?.locks) answer(false);
    else navigator.locks.request(name, { ifAvailable: true }, keep).catch(() => answer(false));
  });
}
