"""Runs a plugin as Claude Code does: by the commands in its configuration files."""

import asyncio
import json
import os
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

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
        return kept | self.settings | {"XDG_STATE_HOME": str(self.home / "state")}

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
        return self.hook("PostToolUse", tool_name="Read", tool_input={}, tool_use_id=call)

    def context(self):
        reply = json.loads(self.hook("SessionStart").stdout)
        return reply["hookSpecificOutput"]["additionalContext"]

    def install(self):
        return self.run(["sh", self.plugin / "scripts/run.sh", "install"])

    def add_note(self, text):
        """The MCP server gets the host's variables only where its configuration names them."""
        settings = (self.plugin / ".mcp.json").read_text()
        for name, value in self.variables.items():
            settings = settings.replace(f"${{{name}}}", value)
        [server] = json.loads(settings)["mcpServers"].values()
        server["env"] = self.env | server["env"]
        self.project.mkdir(parents=True, exist_ok=True)

        async def call():
            async with Client(StdioServerParameters(**server, cwd=self.project)) as client:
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
