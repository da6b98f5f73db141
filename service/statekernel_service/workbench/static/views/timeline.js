// The commits, newest first, with their filters.
import { clock, counted, number, whoOf } from "../data/format.js";
import { AllCommits, MatchingCommits } from "../data/history.js";
import { RETRY_MS, watched } from "../data/loading.js";
import { maySend } from "../data/rights.js";
import { linkTo, setQuery } from "../data/route.js";
import { useShortcuts } from "../data/shortcuts.js";
import { Badge, Empty, Failure } from "../parts/notices.js";
import { VirtualList } from "../parts/virtual-list.js";
import { html, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../ui.js";

const KINDS = ["event", "work", "reset", "migrate"];

function Filters({ filters, events }) {
  const search = useRef(null);
  useShortcuts({ "/": () => search.current.select() });
  const choice = (name, options) =>
    html`<select aria-label="Filter by ${name}" onChange=${(e) => setQuery({ [name]: e.target.value })}>
      ${[...new Set(["", ...options, filters[name] ?? ""])].map(
        (option) => html`<option value=${option} selected=${option === (filters[name] ?? "")}>
          ${option || `Any ${name}`}
        </option>`,
      )}
    </select>`;
  return html`<div class="filters" role="search">
    <${QueryInput} name="text" label="Filter by text" hint="Search payloads and patches" value=${filters.text} field=${search} />
    <${QueryInput} name="by" label="Filter by label" hint="By anyone" value=${filters.by} />
    ${choice("event", events)} ${choice("kind", KINDS)}
    <${QueryInput} name="actor" label="Filter by actor" hint="Any actor" value=${filters.actor} />
    ${filters.touching &&
    html`<p class="touching">
      <span>History of <code>${filters.touching}</code></span>
      <button class="quiet" onClick=${() => setQuery({ touching: undefined })}>Show all</button>
    </p>`}
  </div>`;
}

/** Text that lives in the link. The link follows a moment later, so it never overwrites typing. */
export function QueryInput({ name, label, hint, value = "", field }) {
  const own = useRef(null);
  const input = field ?? own;
  useLayoutEffect(() => {
    if (input.current.value !== value) input.current.value = value;
  }, [value]);
  const onInput = (event) => setQuery({ [name]: event.target.value }, { replace: true });
  return html`<input type="search" ref=${input} aria-label=${label} placeholder=${hint} onInput=${onInput} />`;
}

/** Reads, one page at a time, what the rows in sight still lack. */
function usePaging(source, rows) {
  const [range, setRange] = useState([0, 0]);
  const [, setRead] = useState(null);
  const paging = useMemo(() => ({}), [source]);
  useEffect(() => {
    const read = !paging.busy && rows.next(...range);
    if (!read) return;
    paging.busy = true;
    function settle(change) {
      Object.assign(paging, change);
      setRead({});
    }
    watched(read(), (error) => settle({ error })).then(
      () => settle({ busy: false, error: undefined }),
      (error) => {
        settle({ error });
        setTimeout(settle, RETRY_MS, { busy: false });
      },
    );
  });
  return [paging.error, (...next) => setRange(next)];
}

/** Why no commit is listed. */
function NoCommits({ subject: { head, oldest, pinned, route, definition }, filtered }) {
  if (head.revision === 0) {
    return html`<${Empty} title=${head.replaced ? "This instance was deleted" : "No instance has this name"}>
      Nothing is committed under the name <code>${route.instance}</code>. Commits appear here as any process makes them.
      <p><a href=${linkTo({ state: route.state })}>See the instances that exist.</a></p>
      ${maySend(definition) && html`<p><a href=${linkTo({ ...route, view: "dispatch" })}>Dispatch its first event.</a></p>`}
    <//>`;
  }
  if (oldest === head.revision) {
    return html`<${Empty} title="Every commit was pruned">The state at revision ${number(oldest)} is kept.<//>`;
  }
  if (!filtered) return html`<${Empty} title="Loading…" />`;
  return html`<${Empty} title="No commit matches">
    <a href=${linkTo({ ...route, query: { rev: pinned } })}>Clear the filters</a>
  <//>`;
}

export function Timeline({ subject }) {
  const { path, head, oldest, pinned, route, definition } = subject;
  const { event, kind, actor, by, text, touching } = route.query;
  const filters = { event, kind, actor, by, text, touching };
  const filtered = Object.values(filters).some(Boolean);
  const source = useMemo(
    () => (filtered ? new MatchingCommits(path, head.revision, filters) : new AllCommits(path, head.revision)),
    [path, head.epoch, ...Object.values(filters)],
  );
  const rows = source.within(head.revision, oldest);
  const [error, onRange] = usePaging(source, rows);
  const active = rows.indexOf(pinned);

  function line(index, props) {
    const [revision, row] = [rows.revisionAt(index), rows.rowAt(index)];
    return html`<div
      key=${revision}
      ...${props}
      class="commit"
      role="option"
      aria-selected=${index === active}
      onClick=${() => setQuery({ rev: revision })}
    >
      <span class="number">${number(revision)}</span>
      ${row &&
      html`
        <b>${row.event ?? html`<${Badge} word=${row.kind} />`}</b>
        <small title=${whoOf(row)}>${row.actor === "owner" ? (row.by ?? row.actor) : whoOf(row)}</small>
        <time title=${row.at}>${clock(row.at)}</time>
        <code>${row.summary}</code>
      `}
    </div>`;
  }

  return html`<section class="timeline">
    <${Filters} filters=${filters} events=${[...Object.keys(definition.events), ...source.events]} />
    <${Failure} error=${head.connected && error} />
    ${!rows.count && rows.done
      ? html`<${NoCommits} ...${{ subject, filtered }} />`
      : html`<${VirtualList}
          key=${JSON.stringify([head.epoch, filters])}
          name="Commits"
          role="listbox"
          count=${rows.count}
          newer=${rows.newer}
          height=${46}
          row=${line}
          active=${active}
          activeKey=${pinned ?? "head"}
          onRange=${onRange}
          onMove=${(index) => setQuery({ rev: rows.revisionAt(index) }, { replace: pinned !== undefined })}
        />`}
    <footer>
      ${counted(rows.count, filtered ? "matching commit" : "commit")}
      ${!rows.done && ` in the newest ${number(rows.searched)}; scroll for more`}
      ${rows.done && oldest > 0 && `; ${number(oldest)} pruned`}
    </footer>
  </section>`;
}
