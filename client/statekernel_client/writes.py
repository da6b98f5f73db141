"""A write as a request with the worker. Every attempt at it carries the same key."""

from typing import Any

import msgspec
from msgspec import Raw

from statekernel.core.document import raw
from statekernel.core.names import OWNER, Address
from statekernel.core.writes import Outcome, Write
from statekernel_client import wire
from statekernel_client.connection import Connection
from statekernel_client.retry import RetryingRequest
from statekernel_client.transport import Attempt

_receipt = msgspec.json.Decoder(wire.Receipt).decode
_receipts = msgspec.json.Decoder(wire.Receipts).decode


def path_of(address: Address) -> str:
    return f"/v1/states/{address}"


def posting(connection: Connection, target: str, body: object, actor: str) -> Attempt:
    made = connection.attempt("POST", target, raw.encode(body))
    if actor != OWNER:
        made.headers = {**made.headers, wire.ROLE_HEADER: actor}
    return made


def request_for(
    connection: Connection,
    path: str,
    write: Write,
    key: str,
    kind: type[RetryingRequest[list[Outcome]]] = RetryingRequest,
    workers_seconds: float | None = None,
) -> RetryingRequest[list[Outcome]]:
    """`key` is the write's own, or else one made for this call, and has been checked.

    The worker gets as long as the caller will wait, unless `workers_seconds` says otherwise.
    """
    route, body = _request(write, key)
    body.expected_revision = None if write.expected is None else str(write.expected)
    body.by = write.by

    def attempt() -> Attempt:
        body.timeout = workers_seconds or write.deadline.remaining()
        sent = _with_action(body, write) if write.kind == "work" else body
        return posting(connection, f"{path}/{route}", sent, write.actor)

    def decode(answer: bytes) -> list[Outcome]:
        receipts = _receipts(answer).receipts if route == "batch" else [_receipt(answer)]
        for receipt in receipts:
            # A key of our own making can only have been replayed by a retry of this call.
            receipt.replayed &= write.key is not None
        return [receipt.outcome() for receipt in receipts]

    return kind(connection.url, attempt, decode, write.deadline, key)


def _with_action(body: wire.Request, write: Write) -> dict[str, Any]:
    key = {} if write.action.verb == "resolve" else {"key": body.key}  # Its lease is its key.
    by = {} if body.by is None else {"by": body.by}
    return {**msgspec.structs.asdict(write.action), **key, **by, "timeout": body.timeout}


def _request(write: Write, key: str) -> tuple[str, wire.Request]:
    if write.kind == "work":
        return f"work/{write.action.verb}", wire.Request(key=key)
    if write.kind == "reset":
        return "reset", wire.ResetRequest(key=key, state=Raw(write.state or b"null"))
    if len(write.events) == 1:
        [(name, payload)] = write.events
        return "dispatch", wire.DispatchRequest(name, Raw(payload), write.with_state, key=key)
    events = [wire.BatchEvent(name, Raw(payload)) for name, payload in write.events]
    return "batch", wire.BatchRequest(events, key=key)
