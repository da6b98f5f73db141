// Commit rate and write latency, from the differences between readings of /metrics.
import { sessionHeaders } from "../../statekernel.js";
import { useRef } from "../ui.js";
import { useLoad } from "./loading.js";

export const WINDOW_MS = 60_000;
const SERIES = /^statekernel_(commits_total|write_seconds_(?:sum|count))\{state="([^"]*)"\} (\S+)$/gm;

async function read(signal) {
  const response = await fetch(new URL("../../metrics", import.meta.url), { signal, headers: sessionHeaders() });
  if (!response.ok) throw new Error(`/metrics answered ${response.status}`);
  const series = [...(await response.text()).matchAll(SERIES)];
  return { at: Date.now(), series: series.map(([, name, state, value]) => [name, state, +value]) };
}

/** The last minute's readings of one run of the worker, whose counters start from zero. */
export function useActivity(runtimeId) {
  const kept = useRef({});
  async function sample(signal) {
    if (!runtimeId) return [];
    const reading = await read(signal);
    const earlier = kept.current.runtimeId === runtimeId ? kept.current.readings : [];
    const readings = [...earlier.filter(({ at }) => at > reading.at - WINDOW_MS), reading];
    kept.current = { runtimeId, readings };
    return readings;
  }
  return useLoad(sample, [runtimeId], { every: 1000 }).value ?? [];
}

/** For each interval: commits a second, and the mean latency in ms if there was a write. */
export function intervalsOf(readings, only) {
  const total = ({ series }, wanted) =>
    series
      .filter(([name, state]) => name === wanted && (!only || state === only))
      .reduce((sum, [, , value]) => sum + value, 0);
  return readings.slice(1).map((reading, index) => {
    const before = readings[index];
    const gain = (name) => Math.max(0, total(reading, name) - total(before, name));
    const writes = gain("write_seconds_count");
    return {
      at: reading.at,
      rate: (1000 * gain("commits_total")) / (reading.at - before.at),
      latency: writes ? (1000 * gain("write_seconds_sum")) / writes : undefined,
    };
  });
}
