// The way to every state and instance, and the page's own switches.
import { client, isName, pathOf } from "../data/api.js";
import { number } from "../data/format.js";
import { useLoad } from "../data/loading.js";
import { linkTo } from "../data/route.js";
import { useShortcuts } from "../data/shortcuts.js";
import { html } from "../ui.js";

const LISTED = 6;
const THEME = "statekernel.theme";
const page = document.documentElement;

page.dataset.theme = localStorage.getItem(THEME) ?? "";

/** A choice that agrees with the system's is forgotten, so the page follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (page.dataset.theme || system) === "dark" ? "light" : "dark";
  page.dataset.theme = next === system ? "" : next;
  localStorage.setItem(THEME, page.dataset.theme);
}

function Group({ state, route }) {
  const here = route.state === state;
  const load = () => client.request("GET", `${pathOf(state)}?limit=${LISTED}`);
  const { instances = [], next } = useLoad(load, [here && route.instance], { every: 3000, keep: true }).value ?? {};
  const unlisted = here && isName(route.instance ?? "") && !instances.some((i) => i.instance === route.instance);
  return html`<div class="group">
    <a href=${linkTo({ state })} aria-current=${here && !route.instance}><span>${state}</span></a>
    ${[...instances, ...(unlisted ? [route] : [])].map(
      ({ instance, revision }) => html`<a
        class="instance"
        href=${linkTo({ state, instance })}
        aria-current=${here && route.instance === instance}
      >
        <span>${instance}</span><small>${revision != null && number(revision)}</small>
      </a>`,
    )}
    ${next && html`<a class="instance" href=${linkTo({ state })}><small>All instances…</small></a>`}
  </div>`;
}

/** A caller that the app around the worker let in has no session here to end. */
function Session({ session: { role, read_only, expires_at } }) {
  const rights = read_only ? `${role}, read-only` : role;
  return html`<div class="session">
    <small>Role <b>${rights}</b></small>
    ${expires_at && html`<a href=${new URL("../../logout", import.meta.url)}>Log out</a>`}
  </div>`;
}

export function Sidebar({ states, route, runtime, onHelp }) {
  useShortcuts({ t: switchTheme });
  return html`<aside class="sidebar">
    <a class="brand" href="#/"><img src=${new URL("../icon.svg", import.meta.url)} alt="" />statekernel</a>
    <nav aria-label="States">
      <a href="#/" aria-current=${!route.state}>Overview</a>
      ${states.map(({ name }) => html`<${Group} key=${name} state=${name} route=${route} />`)}
    </nav>
    <${Session} session=${runtime.value.session} />
    <footer>
      <span class="dot ${runtime.error ? "bad" : "good"}" />
      <small>v${runtime.value.version}</small>
      <button class="quiet" onClick=${switchTheme}>Theme</button>
      <button class="quiet" onClick=${onHelp}>Keys</button>
    </footer>
  </aside>`;
}
