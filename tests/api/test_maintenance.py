"""The maintenance routes: their exact answers, their bad input, and that none is repeated."""

import asyncio
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial

import httpx
import pytest

import statekernel as sk
from api.calls import codeless, put, write_lock
from api.mock_server import mock
from api.served import Put, shelf
from statekernel.paths.locations import find_root
from statekernel_client import connection, wire
from statekernel_service.api.app import build_app
from statekernel_service.api.routes import maintenance
from statekernel_service.auth.access import Access
from statekernel_service.catalog.catalog import Catalog


def test_prune_shows_and_then_does(api, path):
    cursors = [put(api, path, key=f"k{n}").json()["cursor"] for n in range(5)]
    assert api.post(f"{path}/prune").json()["revisions"] == 0
    report = {"revisions": 4, "keys": 2, "payloads": 0, "oldest": 4, "instances": []}
    for dry_run in (True, False):
        assert api.get(f"{path}/verify").json()["oldest"] == 0
        body = {"retention": {"revisions": 2, "keys": 3}, "dry_run": dry_run}
        assert api.post(f"{path}/prune", json=body).json() == {**report, "dry_run": dry_run}
    verified = api.get(f"{path}/verify").json()
    assert (verified["cursor"], verified["commits"], verified["keys"]) == (cursors[-1], 1, 3)


def test_migrate_fork_and_delete_answer_as_documented(api, path, instance):
    cursor = put(api, path).json()["cursor"]
    put(api, path)
    nothing = {"from_version": 1, "to_version": 1, "revision": 2, "patch": [], "dry_run": False}
    assert api.post(f"{path}/migrate").json() == nothing
    copy = {"state": "test.shelf", "instance": f"{instance}:2", "revision": 1, "cursor": cursor}
    for again in (False, True):
        answer = api.post(f"{path}/fork", json={"to": f"{instance}:2", "revision": cursor})
        assert answer.json() == {**copy, "already_there": again, "work_held": False}
    assert [api.delete(path).json() for _ in range(2)] == [{"deleted": True}, {"deleted": False}]
    assert api.get(f"{path}:2").json()["cursor"] == cursor


@pytest.mark.parametrize(
    ("method", "route", "body"),
    [
        ("DELETE", "?dry_run=true", None),
        ("DELETE", "", {"dry_run": True}),
        ("POST", "/prune?dry_run=true", {"retention": {"revisions": 1}}),
        ("POST", "/prune", {"retention": {"revisions": 1}, "dryrun": True}),
        ("POST", "/prune", {"retention": {"revisions": 0}}),
        ("POST", "/prune", {"retention": {"keys": 2**64}}),
        ("POST", "/prune", {"retention": {"age": -1}}),
        ("POST", "/prune", {"retention": {"key_age": 1e300}}),
        ("POST", "/prune", {"retention": {"keys": 1, "key_age": 1}}),
        ("POST", "/prune", {"retention": {"weeks": 1}}),
        ("POST", "/migrate", {"dry_run": "yes"}),
        ("POST", "/fork", {}),
        ("POST", "/fork", {"to": "a/b"}),
        ("POST", "/fork", {"to": "b", "revision": "latest"}),
        ("GET", "/verify?deep=1", None),
        ("GET", "/export?revision=1", None),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(api, path, method, route, body):
    put(api, path, key="a"), put(api, path, key="b")
    before = api.get(f"{path}/verify").json()
    assert api.request(method, path + route, json=body).json()["code"] == "invalid-input"
    assert api.get(f"{path}/verify").json() == before


def call_in_process(catalog, method, path, **options):
    access = Access("secret", [], [], find_root(shelf.name).path)
    options["headers"] = {"authorization": "Bearer secret"}

    async def call():
        transport = httpx.ASGITransport(build_app(catalog, access, list))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return await http.request(method, path, **options)

    return asyncio.run(call())


@pytest.fixture
def call():
    """Calls the application with no server, so that a test can reach into it."""
    with closing(Catalog([shelf], None)) as catalog:
        yield partial(call_in_process, catalog)


def test_a_stopping_worker_gives_up_long_work(path, instance):
    with sk.open(shelf, instance=instance) as store, closing(Catalog([shelf], None)) as catalog:
        for number in range(40):  # A verify looks up once for each snapshot.
            store.dispatch(Put("a", f"{number}" + "x" * 4000))
        call = partial(call_in_process, catalog)
        export = call("GET", f"{path}/export").content
        catalog.end_streams()
        assert call("GET", f"{path}/verify").json()["code"] == "unavailable"
        assert call("POST", "/v1/import?instance=b", content=export).json()["code"] == "unavailable"
        pruned = call("POST", f"{path}/prune", json={"retention": {"revisions": 1}})
        assert pruned.json()["code"] == "outcome-unknown"
        assert store.verify().revision == 40


def test_an_import_that_declares_no_length_is_limited_too(call, monkeypatch):
    async def body():
        for _ in range(11):
            yield b"\n"

    monkeypatch.setattr(maintenance, "LARGEST_IMPORT", 10)
    problem = call("POST", "/v1/import", content=body()).json()
    assert (problem["code"], problem["limit"]) == ("budget-exceeded", 10)


def test_an_import_with_nowhere_to_wait_is_unavailable(call, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    problem = call("POST", "/v1/import", content=b"\n").json()
    assert (problem["code"], "TMPDIR" in problem["detail"]) == ("unavailable", True)


def test_a_call_outlasts_the_clients_patience_and_stalls_nobody(
    worker, http, path, instance, monkeypatch
):
    monkeypatch.setattr(connection, "PATIENCE", 0)
    put(http, path)
    with codeless(worker.url, worker.token, instance) as remote, ThreadPoolExecutor() as threads:
        with write_lock(worker.root):
            deleting = threads.submit(remote.delete)
            assert put(http, path, timeout=0.5).json()["code"] == "deadline-exceeded"
            assert http.get(path).json()["revision"] == 1
            assert not deleting.done()
        assert deleting.result() is True


@pytest.mark.parametrize("answer", [None, (502, {}, b"")], ids=["hang-up", "gateway"])
@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda upkeep: upkeep.delete(), sk.OutcomeUnknown),
        (lambda upkeep: upkeep.fork("b", None), sk.OutcomeUnknown),
        (lambda upkeep: upkeep.migrate(dry_run=False), sk.OutcomeUnknown),
        (lambda upkeep: upkeep.prune(None, dry_run=False), sk.OutcomeUnknown),
        (lambda upkeep: upkeep.prune(None, dry_run=True), sk.Unavailable),
        (lambda upkeep: upkeep.verify(), sk.Unavailable),
    ],
)
def test_an_unanswered_call_is_not_sent_again(answer, call, error):
    with (
        mock(lambda request: answer) as (url, seen),
        codeless(url, "token", "a") as remote,
        pytest.raises(error),
    ):
        call(remote)
    assert len(seen) == 1


def test_a_delete_that_reached_nobody_is_unavailable(monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.05)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with codeless(url, "token", "a") as remote, pytest.raises(sk.Unavailable):
            remote.delete()


def test_a_retention_keeps_its_meaning_on_the_wire(worker, instance):
    retention = sk.Retention(revisions=3, age=1.5, keys=timedelta(days=2), idle=60)
    assert wire.Bounds.of(retention).retention() == retention
    with sk.open(shelf, instance=instance, url=worker.url, token=worker.token) as store:
        store.dispatch(Put("a"), key="k")
        endless = sk.Retention(revisions=2**70, age=float("inf"), keys=timedelta.max)
        assert store.prune(endless) == sk.Pruned(0, 0, 0, [], dry_run=False)
        assert store.prune(sk.Retention(keys=timedelta.resolution)).keys == 1
