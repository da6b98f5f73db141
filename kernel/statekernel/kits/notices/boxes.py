"""Moves a notice through the state's tables, and keeps their indexes in step."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import islice, product

import msgspec

from statekernel.kits.notices.schema import Mail, Notice, Recipient, Status, Waiting

KEPT_FOR = timedelta(days=7)
KEPT_COUNT = 500
# More than a commit adds, so that tidying keeps up, and few enough to cost no commit much.
_TIDY_STEP = 8


def box_name(to: Recipient) -> str:
    return _digest(*msgspec.structs.astuple(to))


def dedupe_name(to: Recipient, key: str) -> str:
    return _digest(*msgspec.structs.astuple(to), key)


def _digest(*parts: str | None) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()[:32]


def due_for(mail: Mail, reader: Recipient, now: datetime) -> Iterator[Notice]:
    """By priority, then oldest first. A reader matches at most 16 recipients."""
    recipients = product(*({None, part} for part in msgspec.structs.astuple(reader)))
    due = sorted(
        (-waiting.priority, int(id))
        for to in recipients
        for id, waiting in mail.boxes.get(_digest(*to), {}).items()
        if waiting.due_at <= now < waiting.expires_at
    )
    return (mail.pending[str(id)] for _, id in due)


def find(mail: Mail, id: int, now: datetime) -> Notice | None:
    """A notice as it stands at `now`, whether or not a commit has tidied it yet."""
    notice = mail.pending.get(str(id)) or mail.finished.get(str(id))
    if notice and notice.status == "pending" and notice.expires_at <= now:
        _expire(mail, notice)
    return None if notice is None or _outlived(notice, now) else notice


def hold(mail: Mail, notice: Notice, due_at: datetime) -> None:
    mail.pending[str(notice.id)] = notice
    box = mail.boxes.setdefault(box_name(notice.to), {})
    box[str(notice.id)] = Waiting(notice.priority, due_at, notice.expires_at)


def finish(mail: Mail, notice: Notice, status: Status, at: datetime) -> None:
    id, name = str(notice.id), box_name(notice.to)
    notice.status, notice.finished_at = status, at
    mail.finished[id] = notice
    del mail.pending[id], mail.boxes[name][id]
    if not mail.boxes[name]:
        del mail.boxes[name]


def expire_box(mail: Mail, name: str, now: datetime) -> None:
    for id in [id for id, waiting in mail.boxes[name].items() if waiting.expires_at <= now]:
        _expire(mail, mail.pending[id])


def tidy(mail: Mail, now: datetime) -> None:
    for _ in range(_TIDY_STEP):
        oldest = next(iter(mail.pending.values()), None)
        if oldest is None or now < oldest.expires_at:
            break
        _expire(mail, oldest)
    surplus = len(mail.finished) - KEPT_COUNT
    for place, id in enumerate(list(islice(mail.finished, max(surplus, 0) + _TIDY_STEP))):
        if place >= surplus and not _outlived(mail.finished[id], now):
            break
        _forget(mail, mail.finished.pop(id))


def _expire(mail: Mail, notice: Notice) -> None:
    finish(mail, notice, "expired", notice.expires_at)


def _outlived(notice: Notice, now: datetime) -> bool:
    return notice.finished_at is not None and notice.finished_at + KEPT_FOR <= now


def _forget(mail: Mail, notice: Notice) -> None:
    if notice.dedupe_key is not None:
        name = dedupe_name(notice.to, notice.dedupe_key)
        if mail.dedupe.get(name) == notice.id:
            del mail.dedupe[name]
