// A list of equal rows, of which only those in sight are in the document.
import { html, useEffect, useLayoutEffect, useRef, useState } from "../ui.js";

const SPARE_ROWS = 4;
// Browsers limit an element's height, so a longer list scrolls faster than its scrollbar.
const TALLEST = 8_000_000;

/**
 * `row(index, props)` gives a row, which takes `props`. `active` is kept in sight whenever
 * `activeKey` changes, and the keys that move through a list call `onMove(index)`. When `newer`
 * grows, that many rows were put at the top, and a scrolled list stays on the rows that it shows.
 */
export function VirtualList(props) {
  const { name, role, count, height, row, active, activeKey = active, newer = 0 } = props;
  const box = useRef(null);
  const lastNewer = useRef(newer);
  const [, setMeasured] = useState(null);
  const measure = () => setMeasured({});
  const [top, sight] = [box.current?.scrollTop ?? 0, box.current?.clientHeight ?? 0];
  const tall = Math.min(count * height, TALLEST);
  const speed = tall < TALLEST ? 1 : (count * height - sight) / (tall - sight);
  const offset = top * speed + (top ? (newer - lastNewer.current) * height : 0);
  const first = Math.max(0, Math.floor(offset / height) - SPARE_ROWS);
  const last = Math.min(count - 1, Math.ceil((offset + sight) / height) + SPARE_ROWS);

  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (top) box.current.scrollTop = offset / speed;
    lastNewer.current = newer;
  }, [newer]);
  useLayoutEffect(() => {
    if (!sight || !(active >= 0)) return;
    const at = active * height;
    if (at < offset || at + height > offset + sight) {
      box.current.scrollTop = (at - sight / 2) / speed;
    }
  }, [activeKey, sight > 0, active >= 0]);
  useEffect(() => props.onRange?.(first, last), [first, last]);

  function onKeyDown(event) {
    const page = Math.floor(sight / height);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -count, End: count };
    if (!props.onMove || !count || !Object.hasOwn(steps, event.key)) return props.onKey?.(event);
    event.preventDefault();
    props.onMove(Math.max(0, Math.min(count - 1, (active ?? -1) + steps[event.key])));
  }

  const rows = [];
  for (let index = first; index <= last; index++) {
    const style = { top: `${index * height - (speed - 1) * top}px`, height: `${height}px` };
    rows.push(row(index, { id: `${name}-${index}`, style }));
  }
  return html`<div
    class="virtual"
    ref=${box}
    tabindex="0"
    role=${role}
    aria-label=${name}
    aria-activedescendant=${active >= first && active <= last ? `${name}-${active}` : undefined}
    onScroll=${measure}
    onKeyDown=${onKeyDown}
  >
    <div role="presentation" style=${{ height: `${tall}px` }}>${rows}</div>
  </div>`;
}
