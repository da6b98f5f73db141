// The last minute of one figure, as bars.
import { WINDOW_MS } from "../data/activity.js";
import { clock, rounded } from "../data/format.js";
import { html } from "../ui.js";

export function Chart({ title, unit, intervals, figure }) {
  const points = intervals.filter((interval) => interval[figure] !== undefined);
  const peak = Math.max(0, ...points.map((point) => point[figure]));
  const [end, latest] = [intervals.at(-1)?.at, intervals.at(-1)?.[figure]];
  const bars = points.map((point) => {
    const height = peak && (100 * point[figure]) / peak;
    const x = 98.8 * (1 - (end - point.at) / WINDOW_MS);
    return html`<rect x=${x} y=${100 - height} width="1.2" height=${height}>
      <title>${clock(point.at)}: ${rounded(point[figure])} ${unit}</title>
    </rect>`;
  });
  return html`<figure class="chart">
    <figcaption>
      <span>${title}</span><b>${latest === undefined ? "–" : rounded(latest)}</b><span>${unit}</span>
      <small>peak ${rounded(peak)}</small>
    </figcaption>
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=${title}>${bars}</svg>
    <footer><small>1 min ago</small><small>now</small></footer>
  </figure>`;
}
