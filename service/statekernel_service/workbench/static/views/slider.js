// The way to any revision that is kept, and back to the head.
import { number } from "../data/format.js";
import { revisionIn, setQuery } from "../data/route.js";
import { useShortcuts } from "../data/shortcuts.js";
import { Button } from "../parts/button.js";
import { Empty, Failure } from "../parts/notices.js";
import { html, useState } from "../ui.js";

/** A revision to type. What is being typed stays, though the head moves meanwhile. */
export function RevisionInput({ label, revision, member }) {
  const [typed, setTyped] = useState(undefined);
  function finish({ type, target }) {
    const wanted = revisionIn(typed);
    const refused = type === "keydown" && typed !== undefined && wanted === undefined;
    target.setCustomValidity(refused ? "A revision is a whole number, such as 1500." : "");
    if (refused) return target.reportValidity();
    if (wanted !== undefined) setQuery({ [member]: wanted });
    setTyped(undefined);
  }
  return html`<input
    class="revision"
    inputmode="numeric"
    aria-label=${label}
    value=${typed ?? revision}
    onInput=${({ target }) => (target.setCustomValidity(""), setTyped(target.value))}
    onKeyDown=${(event) => event.key === "Enter" && finish(event)}
    onBlur=${finish}
  />`;
}

/** What to show in place of a read from `useRevisions` that is not at hand, if it is not. */
export function obstacle({ missing, error, value }, { oldest, head }) {
  if (missing < oldest) {
    return html`<${Empty} title="Revision ${number(missing)} was pruned">
      The oldest that is kept is ${number(oldest)}.
    <//>`;
  }
  if (missing !== undefined) {
    return html`<${Empty} title="There is no revision ${number(missing)} yet">
      The head is ${number(head.revision)}.
    <//>`;
  }
  if (error) {
    return html`<${Empty} title=${error.slow ? "No answer yet" : "This revision cannot be read"}><${Failure} error=${error} /><//>`;
  }
  return value ? undefined : html`<${Empty} title="Loading…" />`;
}

export function Slider({ subject: { head, oldest, pinned } }) {
  const at = pinned ?? head.revision;
  // The first step away from the head is one that Back undoes.
  const move = (to) =>
    setQuery({ rev: Math.max(oldest, Math.min(head.revision, to)) }, { replace: pinned !== undefined });
  const follow = () => setQuery({ rev: undefined });
  useShortcuts({ j: () => move(at - 1), k: () => move(at + 1), l: follow });
  return html`<footer class="slider">
    <${Button} aria-label="Older revision" off=${at <= oldest} onClick=${() => move(at - 1)}>‹<//>
    <${Button} aria-label="Newer revision" off=${at >= head.revision} onClick=${() => move(at + 1)}>›<//>
    ${oldest > 0 && html`<small>Pruned before ${number(oldest)}</small>`}
    <input
      type="range"
      aria-label="Revision"
      min=${oldest}
      max=${head.revision}
      value=${at}
      onInput=${(event) => move(event.target.valueAsNumber)}
    />
    <${RevisionInput} label="Go to revision" revision=${at} member="rev" />
    <small>of ${number(head.revision)}</small>
    <button aria-pressed=${pinned === undefined} onClick=${follow}>Follow head</button>
  </footer>`;
}
