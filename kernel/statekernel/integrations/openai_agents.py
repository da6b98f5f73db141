"""A session for the OpenAI Agents SDK. It answers each call as `SQLiteSession` does."""

import asyncio
import json
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import statekernel as sk
from statekernel.integrations.conversations import Conversations, Scope, from_texts, to_text
from statekernel.integrations.states import session
from statekernel.integrations.states.session import Add, Pop, latest, openai_sessions

try:
    from agents import SessionSettings, TResponseInputItem
    from agents.memory import await_session_mutation, coerce_session_settings, resolve_session_limit
except ImportError as error:
    raise ImportError(f"{error}; pip install 'statekernel[openai-agents]'") from error

__all__ = ["Session"]

R = TypeVar("R")


class Session:
    """Keeps one conversation of the OpenAI Agents SDK. Pass it as `Runner.run(..., session=...)`.

    It has the methods of `SQLiteSession`. `url` and `token` are as for `sk.open`. It connects for
    each call, so you can make one for each request and need not close it.
    """

    def __init__(
        self,
        session_id: str,
        url: str | None = None,
        *,
        token: str | None = None,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings: SessionSettings | None = coerce_session_settings(
            session_settings or {}
        )
        self._url, self._token, self._scope = url, token, Scope(url)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is None or limit < 0:  # A query would encode and check every item again.
            return await self._call(lambda s: from_texts(s.part("items", kind=list[str]) or ()))
        return await self._call(lambda s: from_texts(s.query(latest, limit).value))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            event = Add(to_text(str(self.session_id)), list(map(to_text, items)))
            await await_session_mutation(self._call(lambda store: store.dispatch(event)))

    async def pop_item(self) -> TResponseInputItem | None:
        receipt = await await_session_mutation(self._call(lambda store: store.dispatch(Pop())))
        return None if receipt.skipped else json.loads(receipt.reply_as(str))

    async def clear_session(self) -> None:
        await await_session_mutation(self._call(sk.Store.delete))

    def close(self) -> None:
        """There is nothing to close. This is for code that was written for `SQLiteSession`."""

    async def _call(self, use: Callable[[sk.Store[session.Session, Add | Pop]], R]) -> R:
        def call() -> R:
            with (
                closing(Conversations(openai_sessions, self._url, self._token)) as sessions,
                sessions.open(self._scope.name(self.session_id)) as store,
            ):
                return use(store)

        return await asyncio.to_thread(call)
