"""The routes that say what the worker is and what it serves."""

import asyncio
import os
import re
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from statekernel import Budgets, Definition, StateError, __version__, clock
from statekernel.core.codec.json_schema import json_schema
from statekernel.core.definition import Lifetime
from statekernel.core.journal.journal import to_datetime
from statekernel.core.names import NAME_PATTERN, Address
from statekernel.core.queries.schemas import arguments_schema, result_schema
from statekernel.engine.engine import Engine
from statekernel.engine.info import effective_lifetime, runtime_id
from statekernel_client import wire
from statekernel_service.api.openapi import documented, documented_text
from statekernel_service.api.requests import caller_of, catalog_of
from statekernel_service.api.responses import json_response
from statekernel_service.auth.access import Access
from statekernel_service.auth.credentials.files import TOKENS
from statekernel_service.auth.policy import Caller
from statekernel_service.catalog.metrics import MEDIA_TYPE

router = APIRouter(tags=["worker"])

_ANSWER_SECONDS = 3
_SERIES_OF_A_STATE = re.compile(rb'^.*[{,]state="([^"]*)".*\n', re.MULTILINE)


class ServedQuery(msgspec.Struct):
    """`args` and `result` are JSON Schemas."""

    description: str
    args: dict[str, Any]
    result: dict[str, Any]


class ServedState(msgspec.Struct):
    """A definition. `schema` and each value of `events` is a JSON Schema.

    `may_send` names the events that this caller may send.
    """

    name: str
    version: int
    lifetime: Lifetime
    durable: bool
    location: str
    rule: str
    schema: dict[str, Any]
    events: dict[str, dict[str, Any]]
    queries: dict[str, ServedQuery]
    may_send: list[str]
    budgets: Budgets


class ServedStates(msgspec.Struct):
    states: list[ServedState]


class Storage(msgspec.Struct):
    location: str
    rule: str
    durable: bool


class Runtime(msgspec.Struct):
    """`degraded` is empty when all is well."""

    runtime_id: str
    pid: int
    version: str
    states: list[str]
    storage: list[Storage]
    subscribers: int
    degraded: list[str]


class Health(msgspec.Struct):
    status: str


class InstancesQuery(BaseModel, extra="forbid"):
    after: str = Field("", pattern=f"^({NAME_PATTERN})?$", description="The last name seen.")
    prefix: str = Field("", pattern=f"^({NAME_PATTERN})?$", description="How the names start.")
    limit: int = Field(100, ge=1, le=1000)


class DueQuery(BaseModel, extra="forbid"):
    state: str | None = Field(None, description="By default, every state that the token may read.")


def _visible(request: Request) -> list[tuple[Definition[Any, Any], Engine]]:
    may_read = caller_of(request).may_read
    return [pair for pair in catalog_of(request).served if may_read(pair[0].name)]


def _describe(definition: Definition[Any, Any], engine: Engine, caller: Caller) -> ServedState:
    return ServedState(
        definition.name,
        definition.version,
        effective_lifetime(definition, engine),
        engine.driver.durable,
        engine.driver.location,
        engine.rule,
        json_schema(definition.state_codec.schema),
        {name: json_schema(kind) for kind, name in definition.event_names.items()},
        {
            name: ServedQuery(query.description, arguments_schema(query), result_schema(query))
            for name, query in definition.queries.items()
        },
        [name for name in definition.event_codecs if caller.may_send(definition, name)],
        definition.budgets,
    )


@router.get("/v1/states", **documented(ServedStates))
async def states(request: Request) -> Response:
    """The definitions that this worker serves, with their JSON Schemas."""
    caller = caller_of(request)
    return json_response(ServedStates([_describe(*pair, caller) for pair in _visible(request)]))


@router.get("/v1/states/{state}", **documented(wire.Instances))
async def instances(request: Request, query: Annotated[InstancesQuery, Query()]) -> Response:
    """A page of a state's instances, by name. An instance is listed from its first commit."""
    state = request.path_params["state"]
    engine = catalog_of(request).engine(state, caller_of(request))
    found = await engine.call(engine.instances, state, query.after, query.limit + 1, query.prefix)
    page = [summary for _, summary in found]
    following = page[query.limit - 1].instance if len(page) > query.limit else None
    return json_response(wire.Instances(page[: query.limit], following))


@router.get("/v1/due", **documented(wire.Due))
async def due(request: Request, query: Annotated[DueQuery, Query()]) -> Response:
    """Where a runner should claim: the instances that have work due."""
    if query.state is None:
        engines = {definition.name: engine for definition, engine in _visible(request)}
    else:
        engines = {query.state: catalog_of(request).engine(query.state, caller_of(request))}
    found = []
    for engine in set(engines.values()):
        stored = await engine.call(_due_in, engine)
        found += [(when, at) for when, at in stored if engines.get(at.state) is engine]
    listed = [
        wire.DueInstance(at.state, at.instance, to_datetime(when)) for when, at in sorted(found)
    ]
    return json_response(wire.Due(listed))


def _due_in(engine: Engine) -> list[tuple[int, Address]]:
    with engine.driver.reader() as reader:
        return [(head.due or 0, address) for address, head in reader.due(clock.now())]


@router.get("/v1/runtime", **documented(Runtime))
async def runtime(request: Request) -> Response:
    """The worker's identity and health."""
    visible = _visible(request)
    engines = list(dict.fromkeys(engine for _, engine in visible))
    faults = [fault for engine in engines for fault in await _faults_of(engine)]
    faults += [each for state, _ in visible for each in catalog_of(request).stalls(state.name)]
    try:
        if isinstance(access := request.app.state.access, Access):
            access.credentials.recent(TOKENS)
    except StateError as error:
        faults.append(error.message)
    body = Runtime(
        runtime_id(),
        os.getpid(),
        __version__,
        [definition.name for definition, _ in visible],
        [Storage(engine.driver.location, engine.rule, engine.driver.durable) for engine in engines],
        catalog_of(request).subscribers,
        list(dict.fromkeys([*request.app.state.root_faults(), *faults])),
    )
    return json_response(body)


async def _faults_of(engine: Engine) -> list[str]:
    """A server that hangs must not hang the question of whether it does."""
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await engine.call(engine.faults)
    except TimeoutError:
        return [f"{engine.driver.location} did not answer within {_ANSWER_SECONDS} s"]


@router.get("/metrics", **documented_text(MEDIA_TYPE))
async def metrics(request: Request) -> Response:
    """The worker's figures, for Prometheus.

    Only the states that the caller may read are shown. Writes that go straight to the store, and
    requests refused before they are decoded, are not counted.

    - `statekernel_writes_total`: writes by `state` and `outcome`, which is `committed`, `replayed`,
      `skipped` or an error code.
    - `statekernel_commits_total`: the commits that those writes made, without those of timers.
    - `statekernel_write_seconds`: a histogram, from the decoded request to its outcome.
    - `statekernel_subscribers`: open streams and long polls.
    - `statekernel_runtime_info`, `statekernel_state_info`: the worker, and each definition.
    - `process_*`: memory, CPU time and open files, on Linux.
    """
    may_read, text = caller_of(request).may_read, request.app.state.metrics.render()
    text = _SERIES_OF_A_STATE.sub(lambda line: line[0] if may_read(line[1].decode()) else b"", text)
    return Response(text, media_type=MEDIA_TYPE)


@router.get("/healthz", **documented(Health))
async def healthz() -> Response:
    """Liveness. It needs no token, and says nothing about the store."""
    return json_response(Health("ok"))
