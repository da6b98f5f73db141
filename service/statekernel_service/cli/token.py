"""`token create`, `token list` and `token revoke`. They work on the state root, not by a worker."""

from typing import Annotated

import msgspec
from typer import Argument, Option, Typer

from statekernel import InvalidInput
from statekernel.core.names import check_name
from statekernel.locations import find_root
from statekernel_service import tokens
from statekernel_service.care.places import one_root
from statekernel_service.cli import output
from statekernel_service.cli.options import App, Json

token_app = Typer(
    help="Create, list and revoke the tokens of roles.", no_args_is_help=True, rich_markup_mode=None
)

InRootOf = Annotated[
    str | None, Option("--state", metavar="NAME", help="A state, whose state root is meant.")
]


@token_app.command()
def create(
    role: Annotated[str, Option("--role", metavar="ROLE", help="Such as agent. Never owner.")],
    states: Annotated[
        list[str] | None,
        Option("--state", metavar="NAME", help="Only this state; repeatable. By default, all."),
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="It may send no event.")] = False,
    app: App = None,
    as_json: Json = False,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    root = _root(states or [], app)
    token, grant = tokens.create(root, role, states or None, read_only=read_only)
    output.note(f"Created token {grant.id} for the role {role} in {root}. It is shown only once.")
    output.report({"token": token, **msgspec.structs.asdict(grant)}, token, as_json)


@token_app.command("list")
def list_(state: InRootOf = None, app: App = None, as_json: Json = False) -> None:
    """List the ids of a state root's tokens, and what each allows."""
    root = _root([] if state is None else [state], app)
    grants = tokens.listed(root)
    if as_json:
        output.print_json(grants)
    elif grants:
        output.table(["id", "role", "states", "access", "created"], map(_row, grants))
    else:
        output.note(f"{root} has no role tokens.")


@token_app.command()
def revoke(
    id: Annotated[str, Argument(metavar="ID", help="As `token list` shows it.")],
    state: InRootOf = None,
    app: App = None,
    as_json: Json = False,
) -> None:
    """End a token at once, with the streams and long polls that it has open."""
    grant = tokens.revoke(_root([] if state is None else [state], app), id)
    output.report(grant, f"Revoked token {grant.id} of the role {grant.role}.", as_json)


def _root(states: list[str], app: str | None) -> str:
    roots = sorted({find_root(check_name(state, "state")).path for state in states})
    if len(roots) > 1:
        raise InvalidInput(
            f"a token is for one state root, but these states live in {' and '.join(roots)}"
        )
    return roots[0] if roots else one_root(app)


def _row(grant: tokens.Grant) -> list[str]:
    states = "*" if grant.states is None else ",".join(grant.states)
    access = "read" if grant.read_only else "read,write"
    return [grant.id, grant.role, states, access, output.moment(grant.created_at)]
