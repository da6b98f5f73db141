"""Runs a plugin as Claude Code does: by the commands in its configuration files."""

import asyncio
import json
import os
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from mcp import Client, StdioServerParameters

PATIENCE = 300


@dataclass(frozen=True)
class Host:
    plugin: Path
    data: Path
    home: Path
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def project(self):
        return self.home / "a project"

    @property
    def env(self):
        dropped = ("STATEKERNEL_", "PYTHON", "CLAUDE_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        places = {"XDG_STATE_HOME": self.home / "state", "XDG_CACHE_HOME": self.data.parent / "c"}
        return kept | self.settings | {name: str(path) for name, path in places.items()}

    @property
    def variables(self):
        return {"CLAUDE_PLUGIN_ROOT": str(self.plugin), "CLAUDE_PLUGIN_DATA": str(self.data)}

    def run(self, command, **options):
        self.project.mkdir(parents=True, exist_ok=True)
        return subprocess.run(
            command,
            cwd=self.project,
            env=self.env | self.variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            **options,
        )

    def hook(self, event, **fields):
        [group] = json.loads((self.plugin / "hooks/hooks.json").read_text())["hooks"][event]
        call = {"hook_event_name": event, "session_id": "s", "cwd": str(self.project), **fields}
        return self.run(group["hooks"][0]["command"], shell=True, input=json.dumps(call))

    def use_tool(self, call):
        edit = {"tool_name": "Edit", "tool_input": {"file_path": f"{call}.py"}}
        return self.hook("PostToolUse", tool_use_id=call, **edit)

    def context(self):
        reply = json.loads(self.hook("SessionStart").stdout)
        return reply["hookSpecificOutput"]["additionalContext"]

    def install(self):
        return self.run(["sh", self.plugin / "scripts/run.sh", "install"])

    def connect(self):
        """As on Codex and Copilot CLI, the MCP server has only the variables that it asks for."""
        settings = Template((self.plugin / ".mcp.json").read_text()).substitute(self.variables)
        [server] = json.loads(settings)["mcpServers"].values()
        self.project.mkdir(parents=True, exist_ok=True)
        server["env"] = self.env | server.get("env", {})
        return Client(StdioServerParameters(**server, cwd=self.project))

    def add_note(self, text, once_connected=lambda: None):
        async def call():
            async with self.connect() as client:
                await asyncio.to_thread(once_connected)
                tools = (await client.list_tools()).tools
                [name] = [tool.name for tool in tools if tool.name.endswith("note_added")]
                return await client.call_tool(name, {"payload": {"text": text}})

        result = asyncio.run(asyncio.wait_for(call(), PATIENCE))
        assert not result.is_error, result


def tree(folder):
    """Times are included, since they show a file that came and went."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
