"""What a worker asks of a driver that is not local, and from which thread."""

import asyncio
import re
import threading
from contextlib import AsyncExitStack, aclosing, closing

import httpx
import pytest

from api.served import shelf
from statekernel import Unauthorized
from statekernel.backends import connect
from statekernel.core.cursor import Position
from statekernel.drivers.memory import MemoryDriver
from statekernel_service.api.app import build_app
from statekernel_service.api.routes import streams
from statekernel_service.auth import sessions, tokens
from statekernel_service.auth.access import Access
from statekernel_service.auth.credentials.cached import CachedCredentialStore
from statekernel_service.auth.credentials.server import ServerCredentialStore
from statekernel_service.auth.policy import THE_OWNER
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.worker.options import Options
from statekernel_service.worker.tasks.scheduler import Scheduler


class Distant(MemoryDriver):
    def __init__(self):
        super().__init__()
        self.local, self.durable, self.callers = False, True, []

    def reader(self):
        self.callers.append(threading.current_thread())
        return super().reader()

    def turn(self, addresses, timeout):
        self.callers.append(threading.current_thread())
        return super().turn(addresses, timeout)


@pytest.fixture
def driver(monkeypatch):
    driver = Distant()
    monkeypatch.setattr(connect, "open_driver", lambda _: driver)
    return driver


@pytest.fixture
def catalog(driver):
    with closing(Catalog([shelf], connect.Target("memory://", "--store"))) as catalog:
        yield catalog


def test_no_route_calls_the_driver_on_the_loop(driver, catalog):
    token, _ = tokens.create(ServerCredentialStore(driver), "agent")
    path, event = "/v1/states/test.shelf/a", {"event": "put", "payload": {"id": "a"}}
    reads = ["", "/changes", "/info", "/work", "/consumers", "/verify", "/export"]
    others = ["/v1/states", "/v1/states/test.shelf", "/v1/due", "/v1/runtime", "/metrics"]

    async def use(app):
        scheduler = Scheduler(catalog, Options())
        scheduler.start()
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with client as http:
            http.headers["authorization"] = f"Bearer {token}"
            answers = [
                await http.post(f"{path}/{to}", json=event) for to in ("dispatch", "preview")
            ]
            answers.append(link := await http.post("/v1/session/link", json={}))
            http.headers["authorization"] = "Bearer owner"
            answers += [await http.get(each) for each in others + [path + read for read in reads]]
            del http.headers["authorization"]
            [secret] = re.findall("[0-9a-f]{64}", (await http.get(link.json()["path"])).text)
            answers.append(
                await http.delete("/v1/session", headers={"statekernel-browser": secret})
            )
        await scheduler.stop()
        return {answer.status_code for answer in answers}

    with closing(CachedCredentialStore(ServerCredentialStore(driver))) as cached:
        driver.callers.clear()
        assert asyncio.run(use(build_app(catalog, Access("owner", [], [], cached), list))) == {200}
    assert threading.current_thread() not in driver.callers


def test_subscribers_share_a_read_that_is_under_way(catalog, monkeypatch):
    instance, reads, changes = catalog.open(THE_OWNER, shelf.name, "a"), [], streams._changes
    monkeypatch.setattr(streams, "_changes", lambda *given: reads.append(given) or changes(*given))
    monkeypatch.setattr(catalog.engine(shelf.name, THE_OWNER).notifier, "announce", lambda *_: None)

    async def subscribe():
        async with AsyncExitStack() as stack:
            followers = [streams.follow(instance, Position(0)) for _ in range(20)]
            for each in followers:
                await stack.enter_async_context(aclosing(each))
            first, *others = (asyncio.ensure_future(anext(each)) for each in followers)
            await asyncio.sleep(0)
            first.cancel()  # The one that began the read.
            return await asyncio.gather(*others)

    assert asyncio.run(subscribe()) == [b""] * 19
    assert len(reads) == 1


def test_logouts_past_the_allowance_stay_ended_and_a_link_needs_the_same_owner(
    driver, fixed_clock, monkeypatch
):
    monkeypatch.setattr(sessions, "MOST_ENDED", 2)
    credentials, invitation = (
        ServerCredentialStore(driver),
        sessions.Invitation(THE_OWNER, None, "/", False),
    )
    kept, begun = sessions.Sessions(b"owner", credentials), []
    for _ in range(4):
        fixed_clock.advance(1)
        begun.append(kept.resume(kept.begin(invitation, b"host"), b"host"))
    *ended, live = begun
    for session in ended:
        kept.end(session)
    assert len(sessions.book_in(credentials).read()[""].ended) == 2
    for session in ended:
        with pytest.raises(Unauthorized):
            kept.check(session)
    kept.check(live)
    code = kept.invite(invitation)
    assert sessions.Sessions(b"another", credentials).redeem(code) is None
    assert kept.redeem(code) == invitation
