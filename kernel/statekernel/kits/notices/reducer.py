"""The mailbox's rules. An event that changes nothing commits nothing.

Choosing a notice and using its attempt are one commit, so no two readers get the same attempt.
"""

from collections.abc import Collection, Mapping
from datetime import timedelta
from itertools import islice
from math import inf

import msgspec

import statekernel as sk
from statekernel.kits.notices import boxes, queries
from statekernel.kits.notices.schema import (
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
from statekernel.kits.notices.wording import LONGEST_LINE, line_length
from statekernel.kits.settings import check_counts

_OWNER = "owner"
_PENDING = 1000
# Above any notice with its index entries, so that the counts are the only limits ever met.
_NOTICE_BYTES = 32 << 10
_RETENTION = sk.Retention(revisions=1000, keys=10_000)


def define(
    name: str,
    *,
    max_pending: int = _PENDING,
    max_per_recipient: int = 50,
    lifetime: sk.Lifetime = "workspace-durable",
    retention: sk.Retention = _RETENTION,
    writers: Mapping[str, Collection[str]] | None = None,
) -> sk.Definition[Mail, Event]:
    """Define a mailbox. Past either limit on pending notices, `send` raises `BudgetExceeded`.

    Up to 500 finished notices are kept, for 7 days. Drain a mailbox that has over 1,000 pending
    notices before you lower `max_pending`.
    """
    check_counts(max_pending=max_pending, max_per_recipient=max_per_recipient)
    # An attempt enlarges a notice, and a mailbox filled by default must drain under lower limits.
    room = (max(max_pending, _PENDING) + boxes.KEPT_COUNT) * _NOTICE_BYTES

    def reduce(mail: Mail, event: Event, ctx: sk.Context) -> None:
        match event:
            case Send():
                changed = _send(mail, event, ctx, max_pending, max_per_recipient)
            case Take():
                changed = _take(mail, event, ctx)
            case Acknowledge():
                changed = _acknowledge(mail, event, ctx)
            case Withdraw():
                changed = _withdraw(mail, event, ctx)
            case Look():
                ctx.reply(boxes.find(mail, event.id, ctx.now))
                changed = False
        if changed:
            boxes.tidy(mail, ctx.now)
        else:
            ctx.skip()

    return sk.define_state(
        name,
        schema=Mail,
        initial=Mail(),
        events={
            "send": Send,
            "take": Take,
            "acknowledge": Acknowledge,
            "withdraw": Withdraw,
            "look": Look,
        },
        reduce=reduce,
        queries={"notice": queries.notice},
        lifetime=lifetime,
        budgets=sk.Budgets(state_bytes=room),
        retention=retention,
        writers=writers,
    )


def _send(mail: Mail, send: Send, ctx: sk.Context, in_all: int, per_recipient: int) -> bool:
    if send.to == Recipient():
        raise sk.InvalidEvent("to names an actor, a session, a host or a workspace", path="$.to")
    now = ctx.now
    notice = Notice(
        id=ctx.revision,
        to=send.to,
        sender=ctx.actor,
        text=send.text,
        priority=send.priority,
        dedupe_key=send.dedupe_key,
        max_attempts=send.max_attempts,
        retry_seconds=send.retry_seconds,
        sent_at=now,
        expires_at=now + timedelta(seconds=send.expires_seconds),
    )
    if line_length(notice) > LONGEST_LINE:
        raise sk.InvalidEvent("once escaped, the text is too long for a hook", path="$.text")
    if send.dedupe_key is not None:
        name = boxes.dedupe_name(send.to, send.dedupe_key)
        held = boxes.find(mail, mail.dedupe[name], now) if name in mail.dedupe else None
        if held and held.status in ("pending", "attempted") and now < held.expires_at:
            ctx.reply(Sent(held.id, duplicate=True))
            return False
        mail.dedupe[name] = notice.id
    _make_room(mail, boxes.box_name(send.to), ctx, in_all, per_recipient)
    boxes.hold(mail, notice, now)
    ctx.reply(Sent(notice.id, duplicate=False))
    return True


def _make_room(mail: Mail, box: str, ctx: sk.Context, in_all: int, per_recipient: int) -> None:
    """Only expired notices give way."""
    now = ctx.now
    if len(mail.boxes.get(box, ())) >= per_recipient:
        boxes.expire_box(mail, box, now)
        if len(mail.boxes.get(box, ())) >= per_recipient:
            raise _full("max_per_recipient", per_recipient)
    if len(mail.pending) >= in_all:
        for name in list(mail.boxes):
            boxes.expire_box(mail, name, now)
        if len(mail.pending) >= in_all:
            raise _full("max_pending", in_all)


def _full(budget: str, limit: int) -> sk.BudgetExceeded:
    message = f"{limit} notices are pending; withdraw some, or raise define({budget}=)"
    return sk.BudgetExceeded(message, budget=budget, limit=limit)


def _take(mail: Mail, take: Take, ctx: sk.Context) -> bool:
    now, reader = ctx.now, take.reader
    _check_acts_as(ctx, reader.actor, "take another actor's notices")
    reader = msgspec.structs.replace(reader, actor=reader.actor or ctx.actor)
    late = take.not_after is not None and now > take.not_after
    room = inf if take.room is None else take.room
    taken = []
    due = boxes.due_for(mail, reader, now)
    if take.room is not None:  # A line too long in this host's unit must not hold up the others.
        due = (notice for notice in due if line_length(notice, reader.host) <= LONGEST_LINE)
    for notice in islice(due, 0 if late else take.limit):
        if (room := room - line_length(notice, reader.host)) < 0:
            break
        notice.attempts += 1
        notice.attempted_at = now
        if notice.attempts < notice.max_attempts:
            boxes.hold(mail, notice, now + timedelta(seconds=notice.retry_seconds))
        else:
            boxes.finish(mail, notice, "attempted", now)
        taken.append(notice)
    ctx.reply(taken)
    return bool(taken)


def _acknowledge(mail: Mail, event: Acknowledge, ctx: sk.Context) -> bool:
    notice = _known(mail, event.id, ctx)
    _check_acts_as(ctx, notice.to.actor, "acknowledge another actor's notice")
    if notice.status == "pending":
        boxes.finish(mail, notice, "acknowledged", ctx.now)
    elif notice.status != "acknowledged" and notice.attempts:
        notice.status = "acknowledged"
    else:
        return False
    return True


def _withdraw(mail: Mail, event: Withdraw, ctx: sk.Context) -> bool:
    notice = _known(mail, event.id, ctx)
    _check_acts_as(ctx, notice.sender, "withdraw another sender's notice")
    if pending := notice.status == "pending":
        boxes.finish(mail, notice, "withdrawn", ctx.now)
    return pending


def _known(mail: Mail, id: int, ctx: sk.Context) -> Notice:
    """The notice is also the reply, as the event leaves it."""
    if (notice := boxes.find(mail, id, ctx.now)) is None:
        raise sk.Rejected("no such notice is kept", data={"id": id})
    ctx.reply(notice)
    return notice


def _check_acts_as(ctx: sk.Context, actor: str | None, action: str) -> None:
    if actor is not None and ctx.actor not in (_OWNER, actor):
        raise sk.Forbidden(f"the role {ctx.actor} may not {action}")
