"""Which payloads a history needs, so that one of which nothing is left is still missed.

Those are the locators that a write was checked for, and the whole references anywhere else. A bare
locator that a reducer made may be mere text.
"""

import re
from contextlib import suppress

import msgspec
from msgspec import Raw

from statekernel.core.agenda import OUTCOME
from statekernel.core.journal import Commit
from statekernel.core.payload_ref import LOCATOR
from statekernel.core.payloads import required_by
from statekernel.core.stored import LOCATOR_PREFIX
from statekernel.core.work import TIMER

_whole = re.compile(b'(?<!\\\\)"locator":"(%b)"' % LOCATOR.encode()).findall


class _Outcome(msgspec.Struct):
    result: Raw = Raw(b"null")


def in_json(data: bytes) -> set[str]:
    """For a state or a reply."""
    return {found.decode() for found in _whole(data)} if LOCATOR_PREFIX in data else set()


def in_commit(body: bytes) -> set[str]:
    if LOCATOR_PREFIX not in body:
        return set()
    found = in_json(body)
    with suppress(msgspec.DecodeError):  # Such damage is found by the commit's digest.
        found.update(required_by(bytes(_sent(msgspec.json.decode(body, type=Commit)))))
    return found


def _sent(commit: Commit) -> Raw:
    if commit.kind == "reset":
        return commit.patch
    if commit.event == OUTCOME:
        return msgspec.json.decode(commit.payload, type=_Outcome).result
    return commit.payload if commit.kind == "event" and commit.actor != TIMER else Raw(b"null")
