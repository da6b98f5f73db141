"""`Notices`: typed calls on an open mailbox, and delivery from a hook handler."""

from contextlib import suppress
from datetime import timedelta

import msgspec

import statekernel as sk
from statekernel.hooks import Hook, HookReply, text_length
from statekernel.kits.notices.schema import (
    DAY,
    Acknowledge,
    Event,
    Look,
    Mail,
    Notice,
    Recipient,
    Send,
    Sent,
    Take,
    Withdraw,
)
from statekernel.kits.notices.wording import HEADING, line

_UNANSWERED = (sk.Unavailable, sk.DeadlineExceeded, sk.OutcomeUnknown, sk.Staged)


class Notices:
    """Typed calls on a store that was opened on `notices.define(name)`."""

    def __init__(self, store: sk.Store[Mail, Event]) -> None:
        self._store = store

    def send(
        self,
        to: Recipient,
        text: str,
        *,
        priority: int = 0,
        dedupe_key: str | None = None,
        expires_seconds: float = DAY,
        max_attempts: int = 1,
        retry_seconds: float = 60.0,
        key: str | None = None,
    ) -> Sent:
        """Leave a notice for the first reader that matches `to`. Higher `priority` comes first.

        It is shown up to `max_attempts` times, `retry_seconds` apart, until it is acknowledged.
        While it is kept, unexpired, and neither acknowledged nor withdrawn, a send to the same
        recipient with the same `dedupe_key` adds nothing. `key` is the idempotency key.
        """
        send = Send(to, text, priority, dedupe_key, expires_seconds, max_attempts, retry_seconds)
        return self._store.dispatch(send, key=key).reply_as(Sent)

    def take(self, reader: Recipient, *, limit: int = 20) -> list[Notice]:
        """Return the notices that are due for this reader, and use one attempt of each."""
        return self._store.dispatch(Take(reader, limit), stage=False).reply_as(list[Notice])

    def acknowledge(self, id: int) -> Notice:
        """Record that a notice was seen, which ends its attempts.

        If the notice names an actor, only that role or the owner may.
        """
        return self._store.dispatch(Acknowledge(id)).reply_as(Notice)

    def withdraw(self, id: int) -> Notice:
        """Take back a pending notice. The returned status says whether that was in time.

        Only the sender's role or the owner may.
        """
        return self._store.dispatch(Withdraw(id)).reply_as(Notice)

    def look(self, id: int) -> Notice | None:
        """Return the notice without using an attempt, or `None` if it is not kept."""
        found = self._store.prepare(Look(id)).reply
        return None if found is None else msgspec.convert(found, Notice)

    def deliver(
        self, hook: Hook, reply: HookReply | None = None, *, actor: str | None = None
    ) -> HookReply | None:
        """Return `reply` with this agent's notices added to its context. Return that at once.

        Notices wait if they do not fit whole, if the event takes no context, or if `reply` has
        `deny` or `ask`. If the store does not answer, `reply` is returned unchanged.
        """
        opening = f"{reply.context}\n\n{HEADING}" if reply and reply.context else HEADING
        room = hook.context_room(reply) - text_length(f"\n\n{HEADING}", hook.host)
        if room > 0:
            with suppress(*_UNANSWERED):
                if taken := self._take_in_time(hook, Recipient.of(hook, actor=actor), room):
                    context = opening + "".join(map(line, taken))
                    return msgspec.structs.replace(reply or HookReply(), context=context)
        return reply

    def _take_in_time(self, hook: Hook, reader: Recipient, room: int) -> list[Notice]:
        # A preview waits for no writer and is never staged, and most hooks need no more.
        due = msgspec.convert(self._store.prepare(Take(reader, 1, room)).reply, list[Notice])
        if not due or due[0].attempted_at is None:
            return []
        # A take that an outbox sends after the hook has ended must find nothing. The time is
        # reckoned from the store's clock, which may not be this machine's.
        not_after = due[0].attempted_at + timedelta(seconds=hook.seconds_left)
        take = Take(reader, room=room, not_after=not_after)
        return self._store.dispatch(take).reply_as(list[Notice])
