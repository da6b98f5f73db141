"""What one MCP client may see and do, and which instances it means."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from statekernel import Definition, Forbidden, workspace_id
from statekernel.core.names import Address, address_of, agent_label
from statekernel.hooks.formats.hosts import HOSTS
from statekernel.paths.locations import setting
from statekernel.paths.workspace import default_instance
from statekernel_service.auth.policy import Caller
from statekernel_service.mcp.project import Project

DEFAULT_ROLE = "agent"


class ClientScope(msgspec.Struct, frozen=True):
    caller: Caller
    instance: str | None = None
    """None means what a hook in this process's workspace gets."""
    roams: bool = False
    """Whether a call may name another instance."""
    project: Project | None = None
    """Known to a server that one agent's session started."""
    name: str = ""
    """What the client calls itself."""

    def for_request(self, meta: Mapping[str, Any] | None) -> Self:
        if self.project is not None:
            self.project.note(meta)
        return self

    @property
    def by(self) -> str:
        host = next((each for each in HOSTS if each in self.name.lower()), self.name[:64] or "mcp")
        return self.project.label(host) if self.project else agent_label(host, None)

    def address(self, definition: Definition[Any, Any], named: str | None = None) -> Address:
        self.caller.check_state(definition.name)
        if named is not None and self.roams:
            return address_of(definition.name, named)
        own = self._default_instance(definition) if self.instance is None else self.instance
        if named not in (None, own):
            raise Forbidden(f"this server reaches only the instance {own} of {definition.name}")
        return address_of(definition.name, own)

    def _default_instance(self, definition: Definition[Any, Any]) -> str:
        if self.project is None:
            return default_instance(
                definition.lifetime, lambda: workspace_id(setting("CLAUDE_PROJECT_DIR"))
            )
        self.project.check_store(definition)
        return default_instance(definition.lifetime, self.project.workspace)
