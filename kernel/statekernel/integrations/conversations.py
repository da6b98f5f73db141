"""What the adapters share: an instance for any id, a connection, and any JSON as storable text."""

import json
import re
import weakref
from base64 import b32encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, Generic, TypeVar

import statekernel as sk

S = TypeVar("S")
E = TypeVar("E")

_LONGEST, _DIGEST_LENGTH = 128, 16
_is_plain = re.compile(
    rf"(?!.*--[a-z2-7]{{{_DIGEST_LENGTH}}}\Z)[A-Za-z0-9][\w.:-]*", re.A
).fullmatch


def name_for(id: str, longest: int = _LONGEST, *, colons: bool = True) -> str:
    """The id itself if it can be an instance's name. Otherwise its readable end and a digest.

    An id that looks like the second form gets a digest too, so no two ids share a name.
    """
    if len(id) <= longest and _is_plain(id) and (colons or ":" not in id):
        return id
    digest = b32encode(sha256(id.encode(errors="surrogatepass")).digest())[:_DIGEST_LENGTH]
    readable = "-".join(re.findall(r"[\w.]+", id, re.A))[-(longest - _DIGEST_LENGTH - 2) :]
    return f"{readable.lstrip('._-') or 'id'}--{digest.decode().lower()}"


class Scope:
    """Unless a program names its own storage, others share it, so each workspace has its own ids.

    No variable changes a name, so conversations are still found after `statekernel move`.
    """

    def __init__(self, url: str | None) -> None:
        self.prefix = f"{sk.workspace_id()}:" if url is None else ""

    def name(self, id: object) -> str:
        return self.prefix + name_for(str(id), _LONGEST - len(self.prefix))


def to_text(value: object) -> str:
    """JSON in which half an emoji is an escape, as a state holds only well-formed text."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()


def from_texts(texts: Iterable[str]) -> list[Any]:
    """As one array, which takes half the time of parsing each."""
    values: list[Any] = json.loads(f"[{','.join(texts)}]")
    return values


class Conversations(Generic[S, E]):
    """The instances of one state, on one connection. It is closed at the latest when dropped."""

    def __init__(self, definition: sk.Definition[S, E], url: str | None, token: str | None) -> None:
        self._url, self._token = url, token
        self._store = sk.open(definition, instance="default", url=url, token=token)
        self.close = weakref.finalize(self, self._store.close)

    @contextmanager
    def open(self, name: str) -> Iterator[sk.Store[S, E]]:
        """Two errors get other advice, as an adapter's user does not write the definition."""
        state = self._store.definition.name
        try:
            yield self._store.sibling(name)
        except sk.UnknownState as error:
            cure = "start it with `statekernel serve statekernel.integrations`"
            error.args = (f"the worker does not serve {state}; {cure}",)
            raise
        except sk.BudgetExceeded as error:
            most = self._store.definition.budgets.state_bytes >> 20
            cure = "remove some of it, or go on under a new id"
            error.args = (f"{state}/{name} would pass {most} MiB, so nothing was stored; {cure}",)
            raise

    def stored(self, prefix: str) -> Iterator[sk.Instance]:
        definition = self._store.definition
        return sk.instances(definition, prefix=prefix, url=self._url, token=self._token)
