"""Which folders a caller may reach, over HTTP and MCP alike.

The owner reaches all. Any other token reaches only a folder that its scope names, so a token for
every state reaches none.
"""

from collections.abc import Iterable

from statekernel import Forbidden, InvalidInput, NotFound
from statekernel.core.names import OWNER
from statekernel.kits import folders
from statekernel_service.callers import Caller

AREAS = ("data", "scratch")


def apps_of(states: Iterable[str]) -> list[str]:
    return sorted({state.partition(".")[0] for state in states})


def scope_of(app: str, area: str) -> str:
    return f"{app}.folders:{area}"


def may_reach(caller: Caller, app: str, area: str) -> bool:
    return caller.role == OWNER if caller.states is None else scope_of(app, area) in caller.states


def check(caller: Caller, app: str, area: str, *, writes: bool) -> None:
    if not may_reach(caller, app, area):
        scope = scope_of(app[:128], area[:16])
        raise Forbidden(f"this folder is for the owner, or a token made with --state {scope}")
    if writes and caller.read_only:
        raise Forbidden("this token is read-only")


def folder_of(apps: list[str], app: str, area: str, session: str | None) -> folders.Folder:
    if app not in apps:
        raise NotFound(f"no state of the app {app[:128]!r} is served here")
    if area not in AREAS:
        raise NotFound("a folder is `data` or `scratch`")
    if (area == "scratch") != (session is not None):
        raise InvalidInput("the scratch folder needs a `session`, and the data folder takes none")
    return folders.data(app) if session is None else folders.scratch(app, session)
