"""A line of `events.jsonl`. It follows from its commit alone, so every reading gives the same."""

import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import get_args

import msgspec

import statekernel as sk
from statekernel.kits.ledger.events import EVENTS, By, Event, Kind, Name, Payload, RunId, Time, Ulid

ROLES: tuple[By, ...] = get_args(By)
_OWNER = "owner"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"


class Line(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    rename="camel",
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    """One line of `events.jsonl`. By default, `id` is a ULID and `ts` is the commit's time."""

    id: Ulid
    ts: Time
    app_run_id: RunId | None = None
    stage: Name
    item: Name | None = None
    kind: Kind
    by: By
    payload: Payload

    @classmethod
    def parse(cls, text: str) -> "Line":
        """Read one line of JSON. A bad line raises `InvalidInput`."""
        try:
            return msgspec.json.decode(text, type=cls)
        except RecursionError:
            raise sk.InvalidInput("it is nested too deeply") from None
        except msgspec.DecodeError as error:
            unquoted = re.sub(r"(?s)enum value .*( - at `\S+`)$", r"value\1", str(error))
            raise sk.InvalidInput(unquoted[:200]) from None

    def encode(self) -> bytes:
        """The line as JSON, with its newline."""
        return msgspec.json.encode(self) + b"\n"

    def as_event(self) -> Event:
        """The event that adds this line, with its id and time."""
        members = msgspec.structs.asdict(self)
        return EVENTS[members.pop("kind")](**members)

    def __repr__(self) -> str:
        return f"<Line {self.id}: {self.kind}>"


def parse_time(text: str) -> datetime | None:
    """None unless it is an ISO 8601 time with its zone."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return None if time.tzinfo is None else time


def check(event: Event, actor: str) -> None:
    """Refuse an event that `actor` may not send, or that makes no valid line."""
    stamped = event.id is not None or event.ts is not None
    if actor != _OWNER:
        if actor not in ROLES:
            raise sk.Forbidden(f"the role {actor} may not append; {', '.join(ROLES)} may")
        if event.by not in (None, actor):
            raise sk.Forbidden(f"the role {actor} may not state another `by`; the owner may")
        if stamped:
            raise sk.Forbidden("only the owner may give a line its id and ts")
    if stamped and (event.id is None or event.ts is None):
        raise sk.InvalidEvent("give both id and ts, or neither", path="$")
    if event.ts is not None and parse_time(event.ts) is None:
        raise sk.InvalidEvent("ts is a time with its zone, as 2026-01-31T09:30:00Z", path="$.ts")
    event.check_payload()


def line_for(event: Event, actor: str, revision: int, now: datetime) -> Line:
    return Line(
        id=event.id or _ulid(event, revision, now),
        ts=event.ts or f"{now.isoformat(timespec='milliseconds')[:23]}Z",
        app_run_id=event.app_run_id,
        stage=event.stage,
        item=event.item,
        kind=event.kind,
        by=event.by or next((role for role in ROLES if role == actor), "system"),
        payload=event.payload,
    )


def line_of(change: sk.Change) -> Line | None:
    """None for a commit that is no event, such as a reset."""
    if change.kind != "event":
        return None
    try:
        event = msgspec.convert(change.payload, EVENTS[change.event or ""])
    except (KeyError, msgspec.ValidationError):
        raise sk.InvalidInput(f"revision {change.revision} is not an event of a ledger") from None
    return line_for(event, change.actor, change.revision, change.committed_at)


def _ulid(event: Event, revision: int, now: datetime) -> str:
    """The revision orders the ids of one millisecond; the hash tells ledgers apart."""
    microseconds = (now - _EPOCH) // timedelta(microseconds=1)
    origin = msgspec.json.encode([microseconds, event.kind, event.stage, event.item, event.payload])
    spread = int.from_bytes(sha256(origin).digest()[:6])
    number = (microseconds // 1000) << 80 | (revision % 2**32) << 48 | spread
    return "".join([_CROCKFORD[number >> shift & 31] for shift in range(125, -1, -5)])
