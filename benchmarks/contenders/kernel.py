"""statekernel, through its public API."""

import statekernel as sk
from benchmarks import states


class Contender:
    stride = 10

    def __init__(self, path, shape, size):
        definition = states.define("bench.state", shape, size)
        url = path if "://" in path else f"sqlite://{path}"
        self.store = sk.open(definition, instance="bench", url=url)
        self.close = self.store.close

    def prepare(self, event):
        return states.Touched(**event)

    def write(self, event, key):
        return self.store.dispatch(event, key=key).revision

    def write_all(self, events, key):
        self.store.dispatch_all(events, key=key)

    def count(self, revision=None):
        return self.store.read(revision=revision).state.count
