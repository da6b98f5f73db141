"""Who may do what. HTTP, hooks, MCP and the outbox all ask here, and what is not listed is refused.

A caller has a role, perhaps only some states, and perhaps may only read. `RIGHTS` says what each
backend call and each route needs of it. Beyond that, a definition's `writers` names the roles
that may send an event or run effects; the kernel checks those with the write, and takes no other
kind of write from a role.
"""

import re
from collections import defaultdict
from typing import Any

import msgspec

from statekernel import Definition, Forbidden
from statekernel.core.names import OWNER, check_name


class Right(msgspec.Struct, frozen=True, kw_only=True):
    calls: str = ""
    """Backend calls, and the kinds of write, with spaces between."""
    routes: tuple[str, ...] = ()
    """`~` stands for an instance's path."""
    public: bool = False
    """It needs no credential."""
    writes: bool = False
    """A read-only token may not."""
    owner: bool = False
    """No other role may."""
    browser: bool = False
    """A browser's session may. A server on another port may have seen its cookie, so a session
    can destroy no history, reach no file, run no handler or tool, and make no new session."""


RIGHTS = (
    Right(public=True, routes=("GET /healthz",)),
    # Reading. An answer about the whole worker shows only the caller's states.
    Right(
        browser=True,
        calls="read part changes changes_async subscription pending info consumers "
        "query query_async answers answers_async use_revision "
        "describe_payload payload_chunks call address defined stopping on_loop",
        routes=(
            *("GET ~", "GET ~/changes", "GET ~/stream", "GET ~/info", "GET ~/ledger"),
            *("GET ~/query/{name}", "POST ~/query/{name}", "GET ~/query/{name}/stream"),
            *("POST ~/outline", "GET ~/diff", "GET ~/work", "GET ~/consumers"),
            *("GET ~/payloads/{locator}", "GET ~/payloads/{locator}/info"),
            *("GET /v1/states", "GET /v1/states/{state}", "POST /v1/stream", "GET /v1/due"),
            *("GET /v1/runtime", "GET /metrics", "GET /openapi.json", "GET /v1/openapi.json"),
            *("GET /v1/session", "DELETE /v1/session"),
        ),
    ),
    Right(
        routes=(
            *("GET /v1/folders/{app}/{folder}", "GET /v1/folders/{app}/{folder}/file"),
            *("POST /v1/session/link", "POST /mcp", "GET /mcp", "DELETE /mcp"),
        ),
    ),
    # Writing.
    Right(
        writes=True,
        browser=True,
        calls="write write_async events preview put_payload upload",
        routes=("POST ~/dispatch", "POST ~/batch", "POST ~/preview", "POST ~/payloads"),
    ),
    Right(
        writes=True,
        calls="claim extend resolve fire open_consumer ack",
        routes=(
            *("POST ~/work/claim", "POST ~/work/extend", "POST ~/work/resolve", "POST ~/work/fire"),
            *("PUT ~/consumers/{name}", "POST ~/consumers/{name}/ack", "POST /v1/hooks/{name}"),
            *("PUT /v1/folders/{app}/{folder}/file", "DELETE /v1/folders/{app}/{folder}/file"),
            "POST /v1/folders/{app}/{folder}/move",
        ),
    ),
    # Maintenance.
    Right(owner=True, browser=True, calls="verify", routes=("GET ~/verify",)),
    Right(owner=True, writes=True, calls="delete_payload", routes=("DELETE ~/payloads/{locator}",)),
    Right(owner=True, calls="export", routes=("GET ~/export",)),
    Right(
        owner=True,
        writes=True,
        browser=True,
        calls="fork release discard delete_consumer",
        routes=(
            *("POST ~/fork", "POST ~/work/release", "POST ~/work/discard"),
            "DELETE ~/consumers/{name}",
        ),
    ),
    Right(
        owner=True,
        writes=True,
        calls="reset migrate prune redact delete",
        routes=(
            "POST ~/reset",
            "POST ~/migrate",
            "POST ~/prune",
            "POST ~/redact",
            "DELETE ~",
            "POST /v1/import",
        ),
    ),
)

CALLS = {call: right for right in RIGHTS for call in right.calls.split()}
ROUTES = {
    route.replace("~", "/v1/states/{state}/{instance}"): right
    for right in RIGHTS
    for route in right.routes
}
PUBLIC_PATHS = {route.split()[1] for route, right in ROUTES.items() if right.public}

# By method and number of slashes, so that a request is compared with only a few.
_PATTERNS: dict[tuple[str, int], list[tuple[re.Pattern[str], str]]] = defaultdict(list)
for _route in ROUTES:
    _method, _path = _route.split()
    _pattern = re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", _path.replace(".", r"\."))
    _PATTERNS[_method, _path.count("/")].append((re.compile(_pattern), _route))


def find_route(method: str, path: str) -> tuple[str, dict[str, str]] | None:
    """A request's key in `ROUTES`, and the parameters in its path."""
    for pattern, route in _PATTERNS.get((method, path.count("/")), ()):
        if found := pattern.fullmatch(path):
            return route, found.groupdict()
    return None


def folder_scope(app: str, area: str) -> str:
    """What a token names among its states to reach a folder."""
    return f"{app}.folders:{area}"


class Caller(msgspec.Struct, frozen=True):
    role: str
    states: frozenset[str] | None = None
    """None means every state."""
    read_only: bool = False

    def as_role(self, role: str) -> "Caller":
        if not self.may_act_as(check_name(role, "role") if self.role == OWNER else role):
            raise Forbidden("only the owner's token may take another role")
        return msgspec.structs.replace(self, role=role)

    def may_act_as(self, role: str) -> bool:
        return self.role in (OWNER, role)

    def may_read(self, state: str) -> bool:
        return self.states is None or state in self.states

    def may_send(self, definition: Definition[Any, Any], event: str) -> bool:
        allowed = self.may_read(definition.name) and not self.read_only
        return allowed and definition.may_send(self.role, event)

    def may_reach(self, app: str, area: str) -> bool:
        """A token for every state reaches no folder, unless it is the owner's."""
        return self.role == OWNER if self.states is None else folder_scope(app, area) in self.states

    def check(self, right: Right, what: str) -> None:
        if right.owner and self.role != OWNER:
            raise Forbidden(f"only the owner may {what}, not {self.role}")
        if right.writes and self.read_only:
            raise Forbidden("this token is read-only")

    def check_route(self, right: Right, parameters: dict[str, str]) -> None:
        self.check(right, "use this route")
        if "state" in parameters:
            self.check_state(parameters["state"])
        elif "folder" in parameters:
            self.check_folder(parameters["app"], parameters["folder"], writes=right.writes)

    def check_state(self, state: str) -> None:
        if not self.may_read(state):
            raise Forbidden(f"this token is not for {state[:128]}")

    def check_folder(self, app: str, area: str, *, writes: bool) -> None:
        if not self.may_reach(app, area):
            scope = folder_scope(app[:128], area[:16])
            raise Forbidden(f"this folder is for the owner, or a token made with --state {scope}")
        self.check(Right(writes=writes), "change this folder")

    def check_consumer(self, name: str) -> None:
        """A consumer holds back pruning, and an acknowledgement makes its reader skip commits."""
        if not self.may_act_as(check_name(name, "consumer").rpartition(".")[0]):
            role = self.role
            raise Forbidden(
                f"the role {role} may use only consumers named {role}.NAME, with no dot in NAME"
            )


THE_OWNER = Caller(OWNER)
