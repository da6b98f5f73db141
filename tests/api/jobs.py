"""A definition that asks for effects and timers. The role `runner` may run its effects."""

from typing import Any

import msgspec

import statekernel as sk
from statekernel.core.events import EffectOutcome


class Jobs(msgspec.Struct):
    asked: int = 0
    rung: int = 0
    results: list[Any] = []


class Ask(msgspec.Struct):
    name: str = "mail"
    payload: Any = None
    backoff: float = 0.05


class Remind(msgspec.Struct):
    after: float = 3600


class Ring(msgspec.Struct):
    pass


def reduce(state, event, ctx):
    match event:
        case Ask():
            state.asked += 1
            ctx.reply(ctx.effect(event.name, event.payload, backoff=event.backoff))
        case Remind():
            ctx.schedule(Ring(), after=event.after, id="bell")
        case Ring():
            state.rung += 1
        case EffectOutcome():
            state.results.append(event.result if event.ok else event.error)


def rung(state: Jobs) -> int:
    return state.rung


def define(name):
    return sk.define_state(
        name,
        schema=Jobs,
        initial=Jobs(),
        events={"ask": Ask, "remind": Remind, "ring": Ring},
        reduce=reduce,
        queries={"rung": rung},
        writers={"effect.outcome": {"runner"}, "ring": {"ringer"}},
    )


jobs, chores = define("test.jobs"), define("test.chores")
