"""A release pipeline with effects, timers and a ledger, for the Workbench to show."""

from typing import Any, Literal

import msgspec

import statekernel as sk
from statekernel.hooks import Hook, hook_handler
from statekernel.kits import ledger


class Rolling(msgspec.Struct, tag="rolling"):
    batch: int = 2


class Canary(msgspec.Struct, tag="canary"):
    percent: int


class Service(msgspec.Struct):
    version: str
    status: str = "deploying"
    replicas: int = 2
    regions: list[str] = []


class Fleet(msgspec.Struct):
    deploys: int = 0
    services: dict[str, Service] = {}
    notes: dict[str, Any] = {}
    recent: list[str] = []


class Requested(msgspec.Struct):
    """Roll a version out, and give up if it is not healthy in ten minutes."""

    service: str
    version: str
    strategy: Rolling | Canary
    regions: list[str]
    priority: Literal["low", "normal", "urgent"] = "normal"
    labels: dict[str, str] = {}
    ticket: int | None = None


class Checked(msgspec.Struct):
    service: str
    healthy: bool


class Scaled(msgspec.Struct):
    service: str
    replicas: int


class Noted(msgspec.Struct):
    name: str
    value: Any = None


class Planned(msgspec.Struct):
    after: float


def reduce(fleet: Fleet, event: Any, ctx: sk.Context) -> None:
    match event:
        case Requested(service, version):
            fleet.services[service] = Service(version, regions=event.regions)
            fleet.deploys += 1
            fleet.recent = [*fleet.recent, f"{service} {version}"][-3:]
            ctx.effect("roll_out", {"service": service, "version": version})
            ctx.schedule(Checked(service, healthy=False), after=600, id=f"deadline:{service}")
            ctx.reply({"deploy": fleet.deploys})
        case Checked(service) | Scaled(service) if service not in fleet.services:
            raise sk.Rejected("no such service")
        case Checked(service, healthy):
            fleet.services[service].status = "healthy" if healthy else "failing"
            ctx.cancel(f"deadline:{service}")
        case Scaled(service, replicas):
            fleet.services[service].replicas = replicas
        case Planned(after):
            ctx.schedule(Noted("reminded", True), after=after)
        case Noted(name, None):
            del fleet.notes[name]
        case Noted(name, value):
            fleet.notes[name] = value


deploys = sk.define_state(
    "acme.deploys",
    schema=Fleet,
    initial=Fleet(),
    events={
        "requested": Requested,
        "checked": Checked,
        "scaled": Scaled,
        "noted": Noted,
        "planned": Planned,
    },
    reduce=reduce,
    writers={"scaled": {"operator"}, "noted": {"agent"}, "planned": {"operator"}},
)
release = ledger.define("acme.release")


@hook_handler("note")
def note(hook: Hook) -> None:
    hook.open(deploys, instance="main").dispatch(Noted("tool", hook.tool_name), key=hook.key)
