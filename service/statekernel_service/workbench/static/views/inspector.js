// One revision: the state with its commit's changes marked, and the commit itself.
import { MOST_PAGES, readOutline } from "../data/excerpts.js";
import { bytes, counted, number, whoOf } from "../data/format.js";
import { useRevisions } from "../data/live.js";
import { useAction } from "../data/loading.js";
import { linkTo } from "../data/route.js";
import { keysIn, memberOf, pointerTo } from "../data/values.js";
import { Patch } from "../parts/changes.js";
import { Failure } from "../parts/notices.js";
import { Tree } from "../parts/tree.js";
import { html, useState } from "../ui.js";
import { obstacle } from "./slider.js";
import { QueryInput } from "./timeline.js";

// Reading the revision before costs the worker the whole state, so past this size only Diff does.
const COMPARED_BYTES = 2_000_000;

function LargePayload({ store, change }) {
  const { run, busy, error, value } = useAction();
  if (value) return html`<${Tree} name="Payload" value=${value.changes[0].payload} />`;
  const read = () => store.changes({ after: change.revision - 1, limit: 1 });
  return html`<div class="none">
    <button disabled=${busy} onClick=${() => run(read)}>Load ${bytes(change.omitted.payload.bytes)}</button>
    <${Failure} error=${error} />
  </div>`;
}

function Commit({ change, subject: { store, path, route, info, head } }) {
  const { revision, cursor, key, payload, patch, omitted } = change;
  const diff = linkTo({ ...route, view: "diff" }, { from: revision - 1, rev: revision });
  const before = info.size <= COMPARED_BYTES ? revision - 1 : undefined;
  return html`<div class="commit-parts">
    <section>
      <h3>Payload<small title=${key}>${key && `key ${key}`}</small></h3>
      ${omitted.payload
        ? html`<${LargePayload} key=${cursor} ...${{ store, change }} />`
        : html`<${Tree} name="Payload" value=${payload} />`}
    </section>
    <section>
      <h3>
        Patch<small>${omitted.patch ? bytes(omitted.patch.bytes) : counted(patch.length, "operation")}</small>
        <a href=${diff}>Open in Diff</a>
      </h3>
      ${omitted.patch
        ? html`<p class="none">It is too large to list here, or to mark in the state.</p>`
        : html`<${Patch} key=${head.epoch} ...${{ patch, path }} revision=${before} />`}
    </section>
  </div>`;
}

function about({ revision, change }) {
  if (!change) return revision ? "Its commit was pruned" : "The initial state";
  return `${change.event ?? change.kind} by ${whoOf(change)} · ${new Date(change.committed_at).toLocaleString()}`;
}

export function Inspector({ subject }) {
  const { path, pinned, route } = subject;
  const typed = route.query.path;
  const reveal = typed && keysIn(typed.replace(/^\/?/, "/")).reduce(pointerTo, "");
  const [pages, setPages] = useState({});
  function onPage(pointer, offset) {
    const others = Object.entries(pages).filter(([other]) => !`${other}/`.startsWith(`${pointer}/`));
    setPages(Object.fromEntries([...others, [pointer, offset]].slice(-MOST_PAGES)));
  }
  const read = async (signal) => ({ reveal, ...(await readOutline(path, { revision: pinned, pages, reveal }, signal)) });
  const shown = useRevisions(subject, [pinned], read, [pages, reveal]);
  const blocked = obstacle(shown, subject);
  if (blocked) return html`<section class="inspector">${blocked}</section>`;
  const { revision, state, change, reveal: sought } = shown.value;
  const exists = sought && keysIn(sought).reduce(memberOf, state) !== undefined;
  const actions = (touching) =>
    html`<a href=${linkTo({ ...route, query: { rev: pinned, path: typed, touching } })}>History of this value</a>`;
  return html`<section class="inspector" aria-busy=${shown.stale} data-revision=${revision}>
    <header>
      <h2>Revision ${number(revision)}</h2>
      <span class="note">${sought && !exists && "Nothing is at that path"}</span>
      <${QueryInput} name="path" label="Go to path" hint="Go to /a/path" value=${typed} />
      <p class="about">${about(shown.value)}</p>
    </header>
    <${Tree}
      name="State"
      value=${state}
      patch=${change?.patch}
      found=${exists ? sought : undefined}
      ...${{ actions, onPage }}
    />
    ${change && html`<${Commit} ...${{ change, subject }} />`}
  </section>`;
}
