import asyncio
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

import statekernel as sk
from statekernel.backends import connect
from statekernel.core.journal.records import Append, HeadRecord
from statekernel.core.names import Address
from statekernel.testing.conformance.samples import SHELF, Put


@pytest.fixture(params=["sqlite", "postgres", "redis_server", "worker"])
def url(request, start_worker):
    if request.param == "worker":
        return start_worker("statekernel.testing.conformance.samples:SHELF").url
    return None if request.param == "sqlite" else request.getfixturevalue(request.param).fresh_url()


def put(name, url=None, times=1):
    with sk.open(SHELF, instance=name, url=url) as store:
        for each in range(times):
            store.dispatch(Put(str(each)))


def test_instances_are_listed_by_name_from_a_prefix(url):
    base = uuid4().hex
    names = [base + end for end in ("", "-", "-z", ".", ".a", "0", "Z", "_", "a", "az", "b", "z")]
    for name in reversed(names):
        put(name, url, times=2)
    for prefix in (base[:-1], base + "q", *names):
        found = [each.name for each in sk.instances(SHELF, prefix=prefix, url=url)]
        assert found == [name for name in names if name.startswith(prefix)]

    async def listed():
        return [each async for each in sk.instances_async(SHELF, url=url)]

    assert asyncio.run(listed()) == list(sk.instances(SHELF, url=url))
    for each in sk.instances(SHELF, prefix=base, url=url):
        assert each.revision == 2
        assert abs(datetime.now(UTC) - each.updated_at) < timedelta(minutes=5)
        with sk.open(SHELF, instance=each.name, url=url) as store:
            assert store.delete()
    assert list(sk.instances(SHELF, prefix=base, url=url)) == []


def test_listing_creates_nothing_and_refuses_bad_arguments_at_once(state_root):
    assert list(sk.instances(SHELF)) == []
    assert not list(state_root.rglob("*"))
    for definition, prefix in [(SHELF.name, ""), (SHELF, "a&b"), (SHELF, None)]:
        with pytest.raises(sk.InvalidInput):
            sk.instances(definition, prefix=prefix)


@pytest.mark.parametrize("lifetime", ["process", "request"])
def test_instances_in_memory_are_listed(lifetime):
    definition = sk.define_state(
        f"test.{uuid4().hex}",
        schema=Put,
        initial=Put("a"),
        events={"put": Put},
        reduce=lambda state, event, ctx: event,
        lifetime=lifetime,
    )
    with sk.request_scope(), sk.open(definition, instance="a") as store:
        store.dispatch(Put("b"))
        assert [each.name for each in sk.instances(definition)] == ["a"]


def test_a_damaged_instance_hides_no_other():
    put("b")
    with closing(connect.open_driver(connect.default_target(SHELF.name))) as driver:
        damaged = Address(SHELF.name, "a")
        with driver.turn([damaged], 5) as turn:
            turn.append([Append(damaged, None, HeadRecord(0, bytes(32), 0, b"not a head"))])
            turn.commit()
    found = sk.instances(SHELF)
    assert next(found).name == "b"
    with pytest.raises(sk.Corrupt):
        next(found)
