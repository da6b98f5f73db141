"""`statekernel open`: into the worker's pages, by a link that works once and holds no token."""

import html
import os
import sys
import tempfile
import time
import webbrowser
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from statekernel import InvalidInput
from statekernel.backends import connect
from statekernel_client.connection import Connection
from statekernel_service.auth.sessions import LINK_SECONDS
from statekernel_service.cli import options, output
from statekernel_service.cli.commands.listing import running_worker
from statekernel_service.cli.selection import root_of_worker

_PREFIX, _SUFFIX = "statekernel-login-", ".html"


def open(
    path: Annotated[str, Argument(help="Where to land, such as /docs.")] = "/",
    role: Annotated[
        str | None, Option("--role", metavar="ROLE", help="A lesser role to act as.")
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Let the browser only read.")] = False,
    only_print: Annotated[bool, Option("--print", help="Do not start a browser.")] = False,
    app: options.App = None,
    url: options.Url = None,
    as_json: options.Json = False,
) -> None:
    """Log a browser in to the Workbench, or to your own page.

    The link works once, for two minutes. A sandboxed browser, such as a snap, may be unable to read
    the file in TMPDIR that leads to it; open the printed link instead. The worker needs a TCP port.
    """
    target = connect.configured_target(url)
    worker = (target.url if target and (url or target.is_worker) else running_worker(app)).rstrip(
        "/"
    )
    if not worker.startswith(("http://", "https://")):
        raise InvalidInput(
            "a browser needs a worker with an http or https URL; beside --uds, serve with --port"
        )
    asked = {
        "path": path if path.startswith("/") else f"/{path}",
        "role": role,
        "read_only": read_only,
        "secure": worker.startswith("https://"),
    }
    body, decode = msgspec.json.encode(asked), msgspec.json.Decoder(dict[str, Any]).decode
    with closing(Connection(worker, None, root_of_worker(worker, app))) as connection:
        answer = connection.once("POST", "/v1/session/link", body, decode, changes=False)
    link = worker + answer["path"]
    if as_json:
        output.print_json({"url": link, "seconds": answer["seconds"]})
        return
    print(link, flush=True)
    # A sandboxed browser starts, yet may be unable to read the file.
    started = not only_print and _has_a_screen() and _start_browser(link)
    advice = "If your browser shows an error, open this link in it" if started else "Open this link"
    output.note(f"{advice}. It works once, within {answer['seconds']} s.")


def _start_browser(link: str) -> bool:
    try:
        return webbrowser.open(leading_to(link))
    except OSError:
        return False


def _has_a_screen() -> bool:
    """Without one, Python would start a text browser, which spends the link and runs no script."""
    named = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return named or (sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ)


def leading_to(link: str) -> str:
    """The URL of a private page that leads to the link, as any user can read a command line.

    The file stays, as a browser may be slow to read it.
    """
    _remove_expired()
    descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(
            '<!doctype html><meta charset="utf-8"><title>Logging in</title>'
            f'<meta http-equiv="refresh" content="0; url={html.escape(link)}">'
            f'<a href="{html.escape(link)}">Log in to statekernel</a>'
        )
    return Path(name).as_uri()


def _remove_expired() -> None:
    for file in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError):  # Another command may be removing it too.
            found = file.lstat()
            if found.st_uid == os.getuid() and time.time() - found.st_mtime > LINK_SECONDS:
                file.unlink()
