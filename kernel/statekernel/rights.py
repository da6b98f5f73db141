"""Whose rights hold in code that a worker runs for a caller. Elsewhere, code is the owner."""

from contextvars import ContextVar
from typing import Protocol

from statekernel.backend import Backend


class Rights(Protocol):
    def confine(self, backend: Backend) -> Backend:
        """The same instance, as far as the caller may use it. Raises `Forbidden` if not at all."""
        ...

    def check_folder(self, app: str, area: str) -> None: ...


in_force: ContextVar[Rights | None] = ContextVar("statekernel.rights", default=None)
