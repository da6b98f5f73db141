"""A session store for the Claude Agent SDK.

Each transcript is an instance, named `project:session`, or `project:session:subpath`. The SDK
makes `project` from the working folder, which keeps programs apart.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from threading import get_ident
from typing import Self
from weakref import WeakValueDictionary

import statekernel as sk
from statekernel.integrations.conversations import Conversations, from_texts, name_for, to_text
from statekernel.integrations.states import transcript
from statekernel.integrations.states.transcript import (
    Append,
    Overview,
    Summarize,
    claude_transcripts,
)

try:
    import anyio
    from claude_agent_sdk import (
        SessionKey,
        SessionListSubkeysKey,
        SessionStoreEntry,
        SessionStoreListEntry,
        SessionSummaryEntry,
        fold_session_summary,
    )
except ImportError as error:
    raise ImportError(f"{error}; pip install 'statekernel[claude-agent]'") from error

__all__ = ["SessionStore"]

_LONGEST = 48, 40, 37  # With a colon after each, these fill an instance's name.


class SessionStore:
    """Keeps the Claude Agent SDK's sessions. Pass it as `ClaudeAgentOptions(session_store=...)`.

    It has every method of the SDK's `SessionStore`, and runs under asyncio and trio. `url` and
    `token` are as for `sk.open`. Make one and share it. End with `close()`, or use a `with` block.

    An entry that is appended again with the same `uuid` replaces the first, so a retry adds
    nothing.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None) -> None:
        self._transcripts = Conversations(claude_transcripts, url, token)
        self._appending: WeakValueDictionary[tuple[int, str], anyio.Lock] = WeakValueDictionary()

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        if entries:
            # A fair lock for each event loop: appends that are awaited together stay in order.
            async with self._appending.setdefault((get_ident(), _name_of(key)), anyio.Lock()):
                await anyio.to_thread.run_sync(self._append, key, entries)

    def _append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        texts = [(to_text(e["uuid"]) if e.get("uuid") else None, to_text(e)) for e in entries]
        with self._transcripts.open(_name_of(key)) as store:
            store.dispatch(Append(to_text(key), texts))
            # If this fails, the next append takes these entries in, and so does a listing.
            with suppress(sk.StateError):
                seen = store.query(transcript.overview)
                if seen.value.key:  # Or it has just been deleted.
                    summary = to_text({} if key.get("subpath") else _summary(seen.value)["data"])
                    store.dispatch(Summarize(to_text(key), summary), expected_revision=seen.cursor)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        def load() -> list[SessionStoreEntry]:
            with self._transcripts.open(_name_of(key)) as store:
                return from_texts(store.query(transcript.entries).value)

        return await anyio.to_thread.run_sync(load) or None

    async def list_sessions(self, project_key: str) -> list[SessionStoreListEntry]:
        def listed() -> Iterator[SessionStoreListEntry]:
            for name, mtime in self._children(project_key):
                id = name.rpartition(":")[2]
                if name_for(id) == id:  # The name says it all, so nothing more is read.
                    yield {"session_id": id, "mtime": mtime}
                elif overview := self._overview(name):
                    yield {"session_id": json.loads(overview.key)["session_id"], "mtime": mtime}

        return await anyio.to_thread.run_sync(list, listed())

    async def list_session_summaries(self, project_key: str) -> list[SessionSummaryEntry]:
        found = ((self._overview(name), mtime) for name, mtime in self._children(project_key))
        summaries = (_summary(overview, mtime) for overview, mtime in found if overview)
        return await anyio.to_thread.run_sync(list, summaries)

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        children = self._children(key["project_key"], key["session_id"])
        overviews = (self._overview(name) for name, _ in children)
        subpaths = (json.loads(each.key)["subpath"] for each in overviews if each)
        return await anyio.to_thread.run_sync(list, subpaths)

    async def delete(self, key: SessionKey) -> None:
        def delete(name: str) -> None:
            # The session goes last, so an interrupted delete leaves it listed.
            for each in *(child.name for child in self._transcripts.stored(f"{name}:")), name:
                with self._transcripts.open(each) as store:
                    store.delete()

        await anyio.to_thread.run_sync(delete, _name_of(key))

    def _children(self, *path: str) -> Iterator[tuple[str, int]]:
        """The name and `mtime` of each session of a project, or each subagent of a session."""
        for each in self._transcripts.stored(f"{_name(*path)}:"):
            if each.name.count(":") == len(path):
                yield each.name, int(each.updated_at.timestamp() * 1000)

    def _overview(self, name: str) -> Overview | None:
        """None if it was deleted since it was listed."""
        with self._transcripts.open(name) as store:
            # Unless a write was cut short, the last commit says it all, and no entry is loaded.
            for last in store.changes(newest_first=True, limit=1).changes:
                if last.event == "summarize":
                    return Overview(**last.payload, unsummarized=[])
            overview = store.query(transcript.overview).value
        return overview if overview.key else None

    def close(self) -> None:
        self._transcripts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _name(*path: str) -> str:
    parts = zip(path, _LONGEST, strict=False)
    return ":".join(name_for(part, longest, colons=False) for part, longest in parts)


def _name_of(key: SessionKey) -> str:
    return _name(key["project_key"], key["session_id"], *filter(None, [key.get("subpath")]))


def _summary(overview: Overview, mtime: int = 0) -> SessionSummaryEntry:
    key, data = json.loads(overview.key), json.loads(overview.summary)
    stored = SessionSummaryEntry(session_id=key["session_id"], mtime=mtime, data=data)
    return fold_session_summary(stored, key, from_texts(overview.unsummarized))
