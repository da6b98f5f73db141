"""The routes of consumers, and who may use which.

A consumer holds back pruning, and an acknowledgement makes its reader skip commits. So a role has
only the consumers that bear its name, and only the owner deletes one.
"""

import asyncio

from fastapi import APIRouter, Depends
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Forbidden
from statekernel.core.cursor import Position, parse_position
from statekernel.core.names import OWNER, check_name
from statekernel.core.reports import ConsumerStatus
from statekernel.engine.consumers import LocalConsumers
from statekernel.engine.instance import Instance
from statekernel_client import wire
from statekernel_service.api.openapi import documented
from statekernel_service.api.requests import caller_of, instance_of, no_query, read_arguments
from statekernel_service.api.responses import json_response
from statekernel_service.callers import Caller

router = APIRouter(
    prefix="/v1/states/{state}/{instance}/consumers",
    tags=["consumers"],
    dependencies=[Depends(no_query)],
)


class CallersConsumers(LocalConsumers):
    """An instance's consumers, as far as one caller may use them."""

    def __init__(self, instance: Instance, caller: Caller) -> None:
        super().__init__(instance)
        self._caller = caller

    def open(self, name: str, start: Position | None) -> ConsumerStatus:
        self._check_own(name)
        return super().open(name, start)

    def ack(self, name: str, at: Position) -> ConsumerStatus:
        self._check_own(name)
        return super().ack(name, at)

    def delete(self, name: str) -> bool:
        if self._caller.role != OWNER:
            raise Forbidden("only the owner's token may delete a consumer")
        return super().delete(name)

    def _check_own(self, name: str) -> None:
        self._caller.check_write(self._address.state)
        role = self._caller.role
        if role not in (OWNER, check_name(name, "consumer").rpartition(".")[0]):
            raise Forbidden(
                f"the role {role} may use only consumers named {role}.NAME, with no dot in NAME"
            )


@router.get("", **documented(wire.Consumers))
async def consumers(request: Request) -> Response:
    """Each consumer, and how far it lags."""
    instance = instance_of(request)
    return json_response(wire.Consumers(await instance.engine.call(instance.consumers().all)))


@router.put("/{name}", **documented(ConsumerStatus, body=wire.ConsumerRequest))
async def open_consumer(request: Request) -> Response:
    """Make the consumer unless it is there. Read on with `changes?after=` and its cursor."""
    instance, body = await read_arguments(request, wire.ConsumerRequest)
    start = None if body.after is None else parse_position(body.after, "after")
    call = CallersConsumers(instance, caller_of(request)).open
    return json_response(await asyncio.to_thread(call, request.path_params["name"], start))


@router.post("/{name}/ack", **documented(ConsumerStatus, body=wire.AckRequest))
async def ack(request: Request) -> Response:
    """Record that everything up to a commit is dealt with. A consumer never moves back."""
    instance, body = await read_arguments(request, wire.AckRequest)
    at = parse_position(body.through, "through")
    call = CallersConsumers(instance, caller_of(request)).ack
    return json_response(await asyncio.to_thread(call, request.path_params["name"], at))


@router.delete("/{name}", **documented(wire.Deleted))
async def delete_consumer(request: Request) -> Response:
    """Forget the consumer, so that pruning no longer waits for it."""
    instance, _ = await read_arguments(request, wire.NoArguments)
    call = CallersConsumers(instance, caller_of(request)).delete
    return json_response(wire.Deleted(await asyncio.to_thread(call, request.path_params["name"])))
