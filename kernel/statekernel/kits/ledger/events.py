"""The six events of a ledger. An event's name is its line's `kind`."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

import statekernel as sk

Kind = Literal["stage-started", "gate-report", "approval", "stage-done", "blocked", "note"]
By = Literal["runner", "human", "policy", "system"]
Name = Annotated[str, Meta(min_length=1, max_length=512)]
RunId = Annotated[str, Meta(max_length=512)]
Ulid = Annotated[str, Meta(pattern="^[0-9A-HJKMNP-TV-Z]{26}$", max_length=26)]
Time = Annotated[str, Meta(min_length=1, max_length=64)]
Payload = dict[str, Any]


class _Gate(msgspec.Struct, rename="camel"):
    ok: bool
    exit_code: int | float
    report: Any = None


class _Approval(msgspec.Struct):
    approved: bool
    who: str


class _Blocked(msgspec.Struct):
    reason: str


def _holding(needs: type[msgspec.Struct]) -> Meta:
    """A Struct would drop a payload's extra keys, so it only checks and describes the payload."""
    (schema,) = msgspec.json.schema_components([needs])[1].values()
    return Meta(extra_json_schema={key: schema[key] for key in ("properties", "required")})


class Event(
    msgspec.Struct, kw_only=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True
):
    """What the six events have in common."""

    kind: ClassVar[Kind]
    needs: ClassVar[type[msgspec.Struct] | None] = None

    stage: Name
    item: Annotated[Name, Meta(description="Drives this item, and not the stage.")] | None = None
    app_run_id: RunId | None = None
    by: Annotated[By, Meta(description="Only the owner may state another's role.")] | None = None
    payload: Payload = {}
    id: Annotated[Ulid, Meta(description="For the owner's import, with ts.")] | None = None
    ts: Annotated[Time, Meta(description="For the owner's import, with id.")] | None = None

    def check_payload(self) -> None:
        if self.needs is None:
            return
        try:
            msgspec.convert(self.payload, self.needs)
        except msgspec.ValidationError as error:
            message = f"the payload of {self.kind} is not valid: {error}"
            raise sk.InvalidEvent(message, path="$.payload") from None

    def __repr__(self) -> str:
        return f"<Event {self.kind}>"


class StageStarted(Event, kw_only=True):
    """Work began: the status becomes `running`."""

    kind = "stage-started"


class GateReport(Event, kw_only=True):
    """A check ran. Failing gives `gated-failed`; passing moves that or `pending` to `running`."""

    kind, needs = "gate-report", _Gate
    payload: Annotated[Payload, _holding(_Gate)]


class Approval(Event, kw_only=True):
    """Someone decided. Consent gives `approved`; a refusal changes no status."""

    kind, needs = "approval", _Approval
    payload: Annotated[Payload, _holding(_Approval)]


class StageDone(Event, kw_only=True):
    """Work ended: the status becomes `done`."""

    kind = "stage-done"


class Blocked(Event, kw_only=True):
    """Work cannot go on: the status becomes `blocked`."""

    kind, needs = "blocked", _Blocked
    payload: Annotated[Payload, _holding(_Blocked)]


class Note(Event, kw_only=True):
    """A remark, which changes no status."""

    kind = "note"


EVENTS: dict[str, type[Event]] = {
    each.kind: each for each in (StageStarted, GateReport, Approval, StageDone, Blocked, Note)
}
"""The six event types, by name."""
