"""Uses each part of an installed statekernel once. `check.py` runs it, away from the checkout."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import httpx

import statekernel as sk
from statekernel.kits import kv, queue

ROOT = Path(os.environ["STATEKERNEL_STATE_ROOT"])
SITE = Path(sk.__file__).parents[1]
PLUGIN = Path("my-notes").resolve()
HOOK = ("statekernel-hook", PLUGIN / "app.py:handle")
PLUGIN_SCRIPT = ("sh", PLUGIN / "scripts/run.sh")


def run(*command, given="", works=True):
    result = subprocess.run(command, input=given, capture_output=True, text=True)
    assert (result.returncode == 0) == works, result
    return result.stdout if works else result.stderr


@contextmanager
def worker(*arguments):
    announcement = ROOT / "worker.json"
    with subprocess.Popen(["statekernel", "serve", "--port", "0", *arguments]) as process:
        try:
            while not announcement.exists():
                assert process.poll() is None, "the worker did not start"
                time.sleep(0.05)
            yield httpx.Client(
                base_url=json.loads(announcement.read_text())["url"],
                headers={"authorization": f"Bearer {(ROOT / 'token').read_text().strip()}"},
                timeout=60,
                trust_env=False,
            )
        finally:
            process.terminate()


def context_after_a_tool_call(command, call):
    event = {"session_id": "s", "cwd": os.getcwd()}
    used = {"hook_event_name": "PostToolUse", "tool_name": "Edit", "tool_use_id": call}
    run(*command, given=json.dumps(event | used | {"tool_input": {"file_path": call}}))
    reply = run(*command, given=json.dumps(event | {"hook_event_name": "SessionStart"}))
    return json.loads(reply)["hookSpecificOutput"]["additionalContext"]


def the_kits_run():
    for name in "ledger", "notices", "executions":
        with sk.open(import_module(f"statekernel.kits.{name}").define(f"acme.{name}")) as store:
            assert store.read().revision == 0
    with sk.open(kv.define("acme.kv")) as store:
        assert kv.Kv(store).set("colour", "red") == 1
    with sk.open(queue.define("acme.queue")) as store:
        queue.Queue(store).put("lint")
        assert queue.Queue(store).take(lease_seconds=60).item == "lint"


def the_worker_serves_its_api_and_pages_and_the_cli_sees_its_commit():
    with worker("board.py") as client:

        def get(path):
            return client.get(path).raise_for_status()

        event = {"event": "task_added", "payload": {"id": "a", "title": "Write docs"}}
        assert client.post("/v1/states/acme.board/x/dispatch", json=event).json()["revision"] == 1
        assert "/healthz" in get("/openapi.json").json()["paths"]
        assert "# HELP" in get("/metrics").text
        for page in "/docs", "/workbench/":
            links = re.findall(r'"(/[^"]+\.(?:js|css|svg))"', get(page).text)
            assert links and all(get(link).content for link in links)
        for folder, prefix in ("static", "/workbench"), ("module", ""):
            top = SITE / "statekernel_service/workbench" / folder
            scripts = list(top.rglob("*.js"))
            assert scripts
            for path in scripts:
                is_same = get(f"{prefix}/{path.relative_to(top)}").content == path.read_bytes()
                assert is_same == (path.name != "statekernel-prefix.js"), path
    task = run("statekernel", "get", "acme.board", "-i", "x", "--pointer", "/tasks/a")
    assert json.loads(task) == {"title": "Write docs", "done": False}


def the_fastapi_example_fires_a_timer_and_runs_an_effect():
    from fastapi.testclient import TestClient

    example = import_module("fastapi_app")
    client, path = TestClient(example.app), "/state/v1/states/acme.reminders/x"
    assert client.get(path).status_code == 401
    assert "/state/workbench/main.js" in client.get(f"/login?key={example.KEY}").text
    client.post(f"{path}/dispatch", json={"event": "asked", "payload": {"text": "a", "seconds": 0}})
    kinds = [client.get(f"{path}/changes?after={n}&wait=30").json()["changes"][0] for n in range(4)]
    assert [each["event"] for each in kinds[:2]] == ["asked", "due"], kinds
    assert client.get(f"{path}/work").json()["effect_count"] == 0


def the_typescript_example_finds_its_worker():
    [packed] = Path().resolve().glob("statekernel-*.tgz")
    npm = "npm", "--prefix", "typescript"
    run(*npm, "install", "--no-audit", "--no-fund", packed)
    run(*npm, "run", "types")
    with worker("tracker.py"):
        assert "docs: Write docs, priority 2" in run(*npm, "start")


def a_hook_runs():
    run("statekernel", "init", PLUGIN.name)
    assert context_after_a_tool_call(HOOK, "a").endswith("Edited lately: a")


def a_missing_extra_names_its_cure():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unserved.getsockname())
        for extra, arguments in {
            "mcp": ["mcp", "board.py"],
            "postgres": ["get", "acme.board", "--url", f"postgresql://{address}/none"],
            "redis": ["get", "acme.board", "--url", f"redis://{address}"],
        }.items():
            error = run("statekernel", *arguments, works=False)
            assert f"pip install 'statekernel[{extra}]'" in error, error
            assert "Traceback" not in error, error
    error = run("python", "-c", "import statekernel.testing", works=False)
    assert "pip install 'statekernel[testing]'" in error, error
    for name in "claude_agent", "langgraph", "openai_agents":
        error = run("python", "-c", f"import statekernel.integrations.{name}", works=False)
        assert f"pip install 'statekernel[{name.replace('_', '-')}]'" in error, error


def the_adapters_keep_a_conversation():
    """The Claude example starts Claude Code, so `make test-hosts` runs that one."""
    from statekernel.integrations.claude_agent import SessionStore

    for example in "frameworks/langgraph_chat.py", "frameworks/openai_chat.py":
        run("python", example, "Hello")
        assert run("python", example, "Again") == "You have said: Hello, Again\n"
    key, entries = {"project_key": "p", "session_id": "s"}, [{"type": "user"}]
    asyncio.run(SessionStore().append(key, entries))
    assert asyncio.run(SessionStore().load(key)) == entries


def the_server_drivers_load():
    for name in "postgres", "redis":
        import_module(f"statekernel.drivers.{name}")


def the_generated_plugin_installs_itself_and_runs():
    from mcp import Client, StdioServerParameters

    async def add_note():
        shell, script = map(str, PLUGIN_SCRIPT)
        server = StdioServerParameters(command=shell, args=[script, "mcp"], env=dict(os.environ))
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            [name] = [tool.name for tool in tools if tool.name.endswith("note_added")]
            await client.call_tool(name, {"payload": {"text": "hello"}})

    assert "6 passed" in run("pytest", "-W", "error", PLUGIN)
    os.environ["CLAUDE_PLUGIN_DATA"] = os.path.abspath("plugin data")
    os.environ["XDG_CACHE_HOME"] = os.path.abspath("cache")
    run(*PLUGIN_SCRIPT, "install")
    asyncio.run(add_note())
    context = context_after_a_tool_call([*PLUGIN_SCRIPT, "hook", "handle"], "b")
    assert re.search("Edited lately: b, a\nNote .*: hello$", context), context


STAGES = {
    "bare": [
        the_kits_run,
        the_worker_serves_its_api_and_pages_and_the_cli_sees_its_commit,
        the_fastapi_example_fires_a_timer_and_runs_an_effect,
        the_typescript_example_finds_its_worker,
        a_hook_runs,
        a_missing_extra_names_its_cure,
    ],
    "extras": [
        the_server_drivers_load,
        the_adapters_keep_a_conversation,
        the_generated_plugin_installs_itself_and_runs,
    ],
}

if __name__ == "__main__":
    assert SITE.is_relative_to(sys.prefix), SITE
    for use in STAGES[sys.argv[1]]:
        use()
        print("ok:", use.__name__.replace("_", " "), flush=True)
