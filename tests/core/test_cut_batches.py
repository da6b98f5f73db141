"""A fork from the middle of a batch holds part of it, and must not commit that part again."""

import msgspec
import pytest

import statekernel as sk


class Letters(msgspec.Struct):
    text: str = ""


def reduce(state, event, ctx):
    state.text += event.text
    if not event.text:
        ctx.skip()


LETTERS = sk.define_state(
    "demo.letters", schema=Letters, initial=Letters(), events={"added": Letters}, reduce=reduce
)
BATCH = [Letters(text) for text in ("", "b", "c", "d", "")]


@pytest.fixture
def store():
    with sk.open(LETTERS) as store:
        store.dispatch(Letters("a"))
        store.dispatch_all(BATCH, key="batch")
        yield store


@pytest.mark.parametrize(("revision", "text"), [(2, "ab"), (3, "abc")])
def test_a_fork_inside_a_batch_refuses_its_key(store, revision, text):
    with store.fork("inside", revision=revision) as fork:
        with pytest.raises(sk.IdempotencyConflict):
            fork.dispatch_all(BATCH, key="batch")
        assert (fork.read().state.text, fork.verify().keys) == (text, 1)


@pytest.mark.parametrize(("revision", "replayed"), [(1, False), (4, True)])
def test_a_fork_beside_a_batch_ends_with_it_once(store, revision, replayed):
    with store.fork("beside", revision=revision) as fork:
        assert fork.dispatch_all(BATCH, key="batch")[1].replayed is replayed
        assert fork.read().state.text == "abcd"
