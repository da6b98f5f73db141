"""A definition whose one event runs any function on the state, for tests about values."""

import dataclasses

import msgspec
import pydantic
import pytest

import statekernel as sk

libraries = pytest.mark.parametrize("library", ["msgspec", "dataclass", "pydantic"])


def record(library, **hints):
    if library == "msgspec":
        return msgspec.defstruct("Record", list(hints.items()))
    if library == "dataclass":
        return dataclasses.make_dataclass("Record", hints.items())
    return pydantic.create_model("Record", **{name: (hint, ...) for name, hint in hints.items()})


class Run(msgspec.Struct):
    pass


def define(initial, event=Run, reduce=lambda state, event, ctx: None, **settings):
    events = {"run": event}
    return sk.define_state(
        "test.values",
        schema=type(initial),
        initial=initial,
        events=events,
        reduce=reduce,
        **settings,
    )


class Editor:
    """`edit(change)` commits what `change(state)` leaves, or the state that it returns."""

    def __init__(self, open_store, initial):
        self._schema = type(initial)
        self.definition = define(initial, reduce=self._reduce)
        self.store = open_store(self.definition)

    def _reduce(self, state, event, ctx):
        returned = self._change(state)
        return returned if isinstance(returned, self._schema) else None

    def edit(self, change):
        self._change = change
        return self.store.dispatch(Run())

    @property
    def state(self):
        return self.store.read().state

    @property
    def json(self):
        return self.store.read().json
