"""A tool's commit carries the agent's host and session, and its history takes a path."""

import os
import re

import pytest
from mcp_types import Implementation

from hooks.hosts import launch, sent
from mcp_server.hosts import APP, call, note, over_http, over_stdio

pytestmark = pytest.mark.anyio

CLAUDES = {"CLAUDE_CODE_SESSION_ID": "outer"}


def named(name):
    return {"client_info": Implementation(name=name, version="1")}


@pytest.mark.parametrize(
    ("name", "mode", "env", "meta", "label"),
    [
        ("claude-code", "auto", CLAUDES, None, "claude:outer"),
        ("claude-code", "legacy", CLAUDES, None, "claude:outer"),
        ("codex-mcp-client", "auto", {}, {"sessionId": "s1"}, "codex:s1"),
        ("copilot-cli", "auto", {**CLAUDES, "COPILOT_AGENT_SESSION_ID": "s2"}, None, "copilot:s2"),
        ("gemini-cli-mcp-client", "legacy", CLAUDES, None, r"gemini:mcp-\d+"),
    ],
)
async def test_a_tool_call_is_by_its_host_and_session(name, mode, env, meta, label):
    async with over_stdio(env=env, mode=mode, **named(name)) as client:
        await client.call_tool("acme_desk_noted", {"payload": {"key": "a", "value": 1}}, meta=meta)
        [change] = (await call(client, "desk_changes"))["changes"]
    assert re.fullmatch(label, change["by"])
    assert change["actor"] == "agent"


async def test_over_http_a_call_is_by_its_client_and_changes_take_a_path(start_worker):
    worker = start_worker(APP)
    async with over_http(worker, "?instance=paths", **named("my\nagent")) as client:
        for value, key in enumerate("aba"):
            await note(client, "desk", key, value)
        page = await call(client, "desk_changes", path="/notes/a", newest_first=True)
        assert (await call(client, "desk_changes", path="notes"))["code"] == "invalid-input"
    found = [(change["revision"], change["by"]) for change in page["changes"]]
    assert found == [(3, "my?agent"), (1, "my?agent")]


async def test_claude_changes_session_under_a_running_server_and_the_label_follows(project):
    """As on `/clear`, and on `--continue`, where the server is given an id that is never used."""
    own, other = ({"CLAUDE_CODE_MESSAGING_SOCKET": f"/socks/{pid}.sock"} for pid in (7, 8))

    def hook(event, session, process):
        body = sent("claude", event, project, session_id=session)
        assert launch([f"{APP}:peek"], body, env=os.environ | process).returncode == 0

    async with over_stdio(env=CLAUDES | own, **named("claude-code")) as client:
        await note(client, "desk", "a")
        hook("SessionStart", "cleared", own)
        hook("SessionEnd", "outer", own)
        hook("SessionStart", "parallel", other)
        await note(client, "desk", "b")
        changes = (await call(client, "desk_changes"))["changes"]
    assert [change["by"] for change in changes] == ["claude:outer", "claude:cleared"]
