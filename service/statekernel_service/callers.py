"""Who is calling, by their credential. HTTP, hooks and MCP all ask here what they may reach."""

from typing import Any

import msgspec

from statekernel import Definition, Forbidden
from statekernel.core.names import OWNER


class Caller(msgspec.Struct, frozen=True):
    """Which events a role may send is the definition's `writers`, which the core enforces."""

    role: str
    states: frozenset[str] | None = None
    """None means every state."""
    read_only: bool = False

    def may_read(self, state: str) -> bool:
        return self.states is None or state in self.states

    def may_write(self, state: str) -> bool:
        return not self.read_only and self.may_read(state)

    def may_send(self, definition: Definition[Any, Any], event: str) -> bool:
        return definition.may_send(self.role, event) and self.may_write(definition.name)

    def check_read(self, state: str) -> None:
        if not self.may_read(state):
            raise Forbidden(f"this token is not for {state[:128]}")

    def check_write(self, state: str) -> None:
        self.check_read(state)
        if self.read_only:
            raise Forbidden("this token is read-only")


THE_OWNER = Caller(OWNER)
