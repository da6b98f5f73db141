// One revision: the state with its commit's changes marked, and the commit itself.
import { counted, number } from "../data/format.js";
import { useRevision } from "../data/live.js";
import { keysIn, memberOf } from "../data/values.js";
import { Patch } from "../parts/changes.js";
import { Tree } from "../parts/tree.js";
import { html } from "../ui.js";
import { obstacle } from "./slider.js";
import { QueryInput } from "./timeline.js";

function Commit({ change }) {
  return html`<div class="commit-parts">
    <section>
      <h3>Payload<small>${change.key && `key ${change.key}`}</small></h3>
      <${Tree} name="Payload" value=${change.payload} />
    </section>
    <section>
      <h3>Patch<small>${counted(change.patch.length, "operation")}</small></h3>
      <${Patch} patch=${change.patch} />
    </section>
  </div>`;
}

export function Inspector({ subject }) {
  const shown = useRevision(subject, subject.pinned);
  const blocked = obstacle(shown, subject);
  if (blocked) return html`<section class="inspector">${blocked}</section>`;
  const { revision, state, change } = shown.value;
  const { path } = subject.route.query;
  const pointer = path && (path.startsWith("/") ? path : `/${path}`);
  const exists = pointer && keysIn(pointer).reduce(memberOf, state) !== undefined;
  const about = change
    ? `${change.event ?? change.kind} by ${change.actor} · ${new Date(change.committed_at).toLocaleString()}`
    : revision === 0 && "The initial state";
  return html`<section class="inspector" aria-busy=${Boolean(shown.stale)} data-revision=${revision}>
    <header>
      <h2>Revision ${number(revision)}</h2>
      <span class="note"><span>${pointer && !exists ? "Nothing is at that path" : about}</span></span>
      <${QueryInput} name="path" label="Go to path" hint="Go to /a/path" value=${path} />
    </header>
    <${Tree} name="State" value=${state} patch=${change?.patch} found=${exists ? pointer : undefined} />
    ${change && html`<${Commit} change=${change} />`}
  </section>`;
}
