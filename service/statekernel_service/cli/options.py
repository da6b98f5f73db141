"""The arguments and options that commands share, so that each is spelt and explained once."""

from typing import Annotated

from typer import Argument, Option

from statekernel_service.catalog.kits import KITS

State = Annotated[str, Argument(metavar="STATE", help="The state's name, such as acme.board.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do it without asking.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")]
By = Annotated[
    str | None, Option("--by", metavar="LABEL", help="Record this as who made the commit.")
]
Instance = Annotated[
    str | None, Option("--instance", "-i", metavar="NAME", help="The instance of the state.")
]
App = Annotated[
    str | None, Option("--app", metavar="NAME", help="The app whose state root is meant.")
]
Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="A worker or storage, in place of STATEKERNEL_URL."),
]
Module = Annotated[
    str | None,
    Option(
        "--module", "-m", metavar="FILE", help="file.py, package.module or KIT=NAME that has STATE."
    ),
]
Modules = Annotated[
    list[str] | None,
    Argument(
        help="file.py or package.module; :NAME picks one.",
        show_default="local.kv, local.queue and local.ledger",
    ),
]
Kits = Annotated[
    list[str] | None,
    Option("--kit", metavar="KIT=NAME", help=f"Add a ready-made state: {', '.join(KITS)}."),
]
Revision = Annotated[
    str | None, Option("--revision", metavar="N", help="A revision or cursor, not the head.")
]
After = Annotated[
    str | None, Option("--after", metavar="N", help="Only commits after this revision or cursor.")
]
