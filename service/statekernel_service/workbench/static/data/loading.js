// Requests as hooks. An answer to a question that is no longer asked is never shown as current.
import { useEffect, useMemo, useState } from "../ui.js";

const RETRY_MS = 2000;

/**
 * Calls `load(signal)` when `inputs` change, after `delay`, and again `every` so many ms while the
 * page is visible. With `keep`, the last value stays until the next arrives, marked `stale`.
 */
export function useLoad(load, inputs, { every, delay = 0, keep = false } = {}) {
  const question = useMemo(() => ({}), inputs);
  const [answer, setAnswer] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    let timer = setTimeout(ask, delay);
    async function ask() {
      let pause = every;
      try {
        const value = await load(stop.signal);
        if (!stop.signal.aborted) setAnswer({ question, value });
      } catch (error) {
        if (stop.signal.aborted) return;
        setAnswer((last) => ({ question, error, value: valueOf(last) }));
        if (!(error.status >= 400 && error.status < 500)) pause ??= RETRY_MS;
      }
      if (pause) later(pause);
    }
    function later(pause) {
      if (stop.signal.aborted) return;
      timer = setTimeout(() => (document.hidden ? later(pause) : ask()), pause);
    }
    return () => {
      stop.abort();
      clearTimeout(timer);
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
