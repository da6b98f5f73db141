"""The mailbox's events, replies and state. Every member that a caller gives is bounded."""

from datetime import datetime
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

import statekernel as sk
from statekernel.hooks import Hook

DAY = 86_400.0
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Id = Annotated[int, Meta(ge=1, le=2**53)]
Status = Literal["pending", "attempted", "acknowledged", "withdrawn", "expired"]


class Recipient(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Any of a role, an agent's session, a host and a workspace."""

    actor: Name | None = None
    session: Name | None = None
    host: Name | None = None
    workspace: Name | None = None

    @classmethod
    def of(cls, hook: Hook, *, actor: str | None = None) -> Self:
        """The agent that made this hook call. A subagent's session is `SESSION/AGENT_ID`."""
        session = f"{hook.session_id}/{hook.agent_id}" if hook.agent_id else hook.session_id
        return cls(actor=actor, session=session or None, host=hook.host, workspace=hook.workspace)


class Send(msgspec.Struct, forbid_unknown_fields=True):
    """Leave a notice for the first reader that matches all that `to` names."""

    to: Recipient
    text: Annotated[str, Meta(min_length=1, max_length=2000)]
    priority: Annotated[int, Meta(ge=-1000, le=1000, description="Higher comes first.")] = 0
    dedupe_key: Annotated[str, Meta(min_length=1, max_length=1024)] | None = None
    expires_seconds: Annotated[float, Meta(ge=0.001, le=30 * DAY)] = DAY
    max_attempts: Annotated[int, Meta(ge=1, le=100)] = 1
    retry_seconds: Annotated[float, Meta(ge=1, le=DAY)] = 60.0


class Take(msgspec.Struct, forbid_unknown_fields=True):
    """Use an attempt of each notice that is due for this reader, and reply with them."""

    reader: Recipient = msgspec.field(default_factory=Recipient)
    limit: Annotated[int, Meta(ge=1, le=20)] = 20
    room: Annotated[int, Meta(ge=0, description="The most text, as a hook shows it.")] | None = None
    not_after: Annotated[datetime, Meta(tz=True, description="Take none after this.")] | None = None


class Acknowledge(msgspec.Struct, forbid_unknown_fields=True):
    """Record that a notice was seen, which ends its attempts."""

    id: Id


class Withdraw(msgspec.Struct, forbid_unknown_fields=True):
    """Take back a notice that you sent, if it is still pending."""

    id: Id


class Look(msgspec.Struct, forbid_unknown_fields=True):
    """Reply with one notice as it stands now, or null. Nothing is committed."""

    id: Id


Event = Send | Take | Acknowledge | Withdraw | Look


class Sent(msgspec.Struct):
    """The result of a send."""

    id: int
    duplicate: bool
    """Whether the dedupe key was held, so that `id` is that of an earlier notice."""


class Notice(msgspec.Struct, kw_only=True):
    """One notice, with its status."""

    id: int
    to: Recipient
    sender: str
    text: str
    priority: int
    dedupe_key: str | None
    max_attempts: int
    retry_seconds: float
    sent_at: datetime
    expires_at: datetime
    status: Status = "pending"
    """`pending`, then `attempted` (no attempts left), `acknowledged`, `withdrawn` or `expired`."""
    attempts: int = 0
    attempted_at: datetime | None = None
    finished_at: datetime | None = None

    def __repr__(self) -> str:
        return f"<Notice {self.id}, {self.status}>"


class Waiting(msgspec.Struct, array_like=True, gc=False):
    """What choosing among pending notices needs, so that only the chosen ones are decoded."""

    priority: int
    due_at: datetime
    expires_at: datetime


class Mail(msgspec.Struct):
    """The stored state of a mailbox. Its statuses can lag behind an expiry, so use `look`."""

    pending: sk.Table[Notice] = msgspec.field(default_factory=sk.Table[Notice])
    finished: sk.Table[Notice] = msgspec.field(default_factory=sk.Table[Notice])
    boxes: sk.Table[dict[str, Waiting]] = msgspec.field(
        default_factory=sk.Table[dict[str, Waiting]]
    )
    """The pending notices of each recipient."""
    dedupe: sk.Table[int] = msgspec.field(default_factory=sk.Table[int])
    """The newest kept notice for each recipient and dedupe key."""
