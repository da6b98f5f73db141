import pytest

import statekernel as sk
from roles.reviewed import Approve, Log, Note, reduce


def define(writers):
    events = {"note": Note, "approve": Approve}
    return sk.define_state(
        "test.log", schema=Log, initial=Log(), events=events, reduce=reduce, writers=writers
    )


@pytest.mark.parametrize(
    ("writers", "senders"),
    [
        (None, ["owner", "agent", "reviewer"]),
        ({"note": {"*"}}, ["owner", "agent", "reviewer"]),
        ({"note": {"agent"}}, ["owner", "agent"]),
        ({"approve": {"reviewer"}}, ["owner"]),
        ({"effect.outcome": {"agent"}}, ["owner"]),
        ({}, ["owner"]),
    ],
)
def test_an_event_that_writers_omits_is_the_owners_alone(writers, senders):
    roles = ["owner", "agent", "reviewer"]
    assert [role for role in roles if define(writers).may_send(role, "note")] == senders


def test_effects_cannot_be_opened_to_every_role():
    with pytest.raises(sk.InvalidDefinition, match="each role that may run effects"):
        define({"effect.outcome": {"*"}})
