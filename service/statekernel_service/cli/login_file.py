"""A private page that leads to a link, as any user can read a browser's command line."""

import html
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from statekernel_service.sessions import LINK_SECONDS

_PREFIX, _SUFFIX = "statekernel-login-", ".html"


def leading_to(link: str) -> str:
    """The URL of a new file of mode 0600. It stays, as a browser may be slow to read it."""
    _remove_expired()
    descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX)
    with open(descriptor, "w", encoding="utf-8") as file:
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
