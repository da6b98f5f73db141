// Requests as hooks. An answer to a question that is no longer asked is never shown as current.
import { useEffect, useMemo, useRef, useState } from "../ui.js";

export const PACE_MS = 150;
export const RETRY_MS = 2000;
const SLOW_MS = 5000;
const SLOW = { slow: true, message: `The worker has not answered for ${SLOW_MS / 1000} seconds. The page is still waiting.` };

/** Awaits `answer`, and meanwhile calls `onSlow` with an error to show if it is long in coming. */
export async function watched(answer, onSlow) {
  const timer = setTimeout(onSlow, SLOW_MS, SLOW);
  try {
    return await answer;
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Calls `load(signal)` when `inputs` change, after `delay`, and again `every` so many ms while the
 * page is visible. With `keep`, the last value stays until the next arrives, marked `stale`.
 * A change in `follow` also asks again, but lets a request finish first.
 */
export function useLoad(load, inputs, { every, delay = 0, keep = false, follow } = {}) {
  const question = useMemo(() => ({}), inputs);
  const [answer, setAnswer] = useState({});
  const [round, setRound] = useState(0);
  const latest = useRef({}).current;
  useEffect(() => Object.assign(latest, { load, follow }).wake?.());
  useEffect(() => {
    const stop = new AbortController();
    let timer = setTimeout(ask, delay);
    function fail(error) {
      if (!stop.signal.aborted) setAnswer((last) => ({ question, error, value: valueOf(last) }));
    }
    async function ask() {
      const [followed, began] = [latest.follow, performance.now()];
      let pause = every;
      try {
        const value = await watched(latest.load(stop.signal), fail);
        if (!stop.signal.aborted) setAnswer({ question, value });
      } catch (error) {
        fail(error);
        if (!(error?.status >= 400 && error.status < 500)) pause ??= RETRY_MS;
      }
      if (stop.signal.aborted) return;
      // A costly question is asked less often, so that the page never keeps the worker busy.
      const took = Math.min(performance.now() - began, SLOW_MS / 2);
      if (pause) return later(Math.max(pause, 4 * took));
      const rested = performance.now() + Math.max(PACE_MS, 4 * took);
      latest.wake = () => {
        if (latest.follow === followed) return;
        latest.wake = undefined;
        later(rested - performance.now());
      };
      latest.wake();
    }
    function later(pause) {
      timer = setTimeout(() => (document.hidden ? later(PACE_MS) : ask()), pause);
    }
    return () => {
      stop.abort();
      clearTimeout(timer);
      latest.wake = undefined;
    };
  }, [question, round]);

  const valueOf = (given) => (keep || given.question === question ? given.value : undefined);
  const stale = answer.question !== question;
  const reload = () => setRound((count) => count + 1);
  return { value: valueOf(answer), error: stale ? undefined : answer.error, stale, reload };
}

/** A request that a person starts. `run(action)` records what becomes of it. */
export function useAction() {
  const [status, setStatus] = useState({});
  async function run(action) {
    setStatus({ busy: true });
    try {
      setStatus({ value: await action() });
    } catch (error) {
      setStatus({ error });
    }
  }
  return { ...status, run, clear: () => setStatus((last) => (last.busy ? last : {})) };
}
