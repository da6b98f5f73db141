// The page's frame: who the worker is, whether it answers, and which view the link names.
import { useActivity } from "./data/activity.js";
import { client, isName, NAME_RULE } from "./data/api.js";
import { useLoad } from "./data/loading.js";
import { linkTo, useRoute } from "./data/route.js";
import { useShortcuts } from "./data/shortcuts.js";
import { Banner, Empty, Failure } from "./parts/notices.js";
import { html, render, useEffect, useErrorBoundary, useState } from "./ui.js";
import { Help } from "./views/help.js";
import { Instance } from "./views/instance.js";
import { Overview } from "./views/overview.js";
import { Sidebar } from "./views/sidebar.js";

async function askWorker() {
  const asked = ["runtime", "session"].map((part) => client.request("GET", `/v1/${part}`));
  const [runtime, session] = await Promise.all(asked);
  return { ...runtime, session };
}

function App() {
  const route = useRoute();
  const [helping, setHelping] = useState(false);
  const runtime = useLoad(askWorker, [], { every: 2000 });
  // A restarted worker may serve other definitions, and another login may see others.
  const { runtime_id: id, session } = runtime.value ?? {};
  const list = () => id && client.request("GET", "/v1/states");
  const served = useLoad(list, [id, JSON.stringify(session)], { keep: true });
  const activity = useActivity(id);
  useShortcuts({ "?": () => setHelping(true), o: () => (location.hash = "#/") });
  useEffect(() => {
    document.title = [route.instance, route.state, "statekernel"].filter(Boolean).join(" · ");
  }, [route.state, route.instance]);
  // The stream may be deep in its pauses when the worker answers again.
  const away = Boolean(runtime.error);
  useEffect(() => (away ? client.reconnect : undefined), [away]);

  if (runtime.error?.status === 401) {
    return html`<${Empty} title="You are not logged in">
      Run <code>statekernel open</code> where the worker runs. It opens a one-time link that logs
      this browser in. If the worker is part of an app with a login of its own, use that.
    <//>`;
  }
  const states = served.value?.states;
  if (!states) {
    const error = runtime.error ?? served.error;
    return error
      ? html`<${Empty} title="The worker does not answer"><${Failure} error=${error} /><//>`
      : html`<${Empty} title="Connecting…" />`;
  }
  return html`<div class="app">
    <${Sidebar} states=${states} route=${route} runtime=${runtime} onHelp=${() => setHelping(true)} />
    <main>
      ${runtime.error &&
      html`<${Banner} tone="bad">
        <b>${runtime.error.slow ? "No answer." : "Disconnected."}</b> This is what the worker last said. The page catches up when it is back.
      <//>`}
      ${runtime.value.degraded.map(
        (fault) => html`<${Banner} tone="warn"><b>Degraded.</b> ${fault}<//>`,
      )}
      <${Page}
        key=${`${route.state}/${route.instance}`}
        ...${{ route, states, activity }}
        runtime=${runtime.value}
      />
    </main>
    ${helping && html`<${Help} onClose=${() => setHelping(false)} />`}
  </div>`;
}

function Page({ route, states, runtime, activity }) {
  const [crash, retry] = useErrorBoundary((error) => console.error(error));
  const definition = states.find((each) => each.name === route.state);
  if (crash) {
    return html`<${Empty} title="This view failed">
      <${Failure} error=${crash} /><button onClick=${retry}>Try again</button>
    <//>`;
  }
  if (route.state && !definition) {
    return html`<${Empty} title="No such state">
      This worker does not serve <code>${route.state}</code>. <a href="#/">See what it serves.</a>
    <//>`;
  }
  if (route.instance && !isName(route.instance)) {
    return html`<${Empty} title="No instance can have this name">
      ${NAME_RULE}. <a href=${linkTo({ state: route.state })}>See the instances.</a>
    <//>`;
  }
  return route.instance
    ? html`<${Instance} ...${{ route, definition }} session=${runtime.session} />`
    : html`<${Overview} ...${{ states, runtime, activity }} only=${definition} />`;
}

render(html`<${App} />`, document.body);
