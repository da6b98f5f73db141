"""Streams deliver every commit once and in order, and no subscriber can hold up a writer."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import statekernel as sk
from api.calls import bare_request, events, put, subscribers, until, write_lock
from api.served import Put
from api.shared_stream import attributed, shared_events


def test_with_no_cursor_a_snapshot_comes_first(http, path):
    with events(http, path) as stream:
        snapshot = http.get(path).json()
        assert next(stream) == ("snapshot", snapshot["cursor"], snapshot)
        cursor = put(http, path).json()["cursor"]
        [change] = http.get(f"{path}/changes").json()["changes"]
        assert next(stream) == ("change", cursor, change)


def test_last_event_id_wins_over_after(http, path):
    cursors = [put(http, path).json()["cursor"] for _ in range(3)]
    with events(http, path, params={"after": 0}, headers={"last-event-id": cursors[1]}) as stream:
        assert next(stream)[:2] == ("change", cursors[2])


@pytest.mark.parametrize(
    ("after", "reason"), [("1-" + "0" * 16, "cursor-invalid"), ("9", "revision-unknown")]
)
def test_a_foreign_cursor_gets_a_resync(http, path, after, reason):
    cursor = put(http, path).json()["cursor"]
    with events(http, path, params={"after": after}) as stream:
        assert next(stream) == ("resync", cursor, {**http.get(path).json(), "reason": reason})
        cursor = put(http, path).json()["cursor"]
        assert next(stream)[:2] == ("change", cursor)


@pytest.mark.parametrize("after", [4, 5, 6])
def test_resuming_at_the_edge_of_a_prune(http, path, direct, after):
    cursors = {n: direct.dispatch(Put("a")).cursor for n in range(1, 9)}
    assert direct.prune(sk.Retention(revisions=4)).oldest == 5
    with events(http, path, headers={"last-event-id": cursors[after]}) as stream:
        if after < 5:
            snapshot = {**http.get(path).json(), "reason": "revision-pruned"}
            assert next(stream) == ("resync", cursors[8], snapshot)
        else:
            for number in range(after + 1, 9):
                assert next(stream)[:2] == ("change", cursors[number])
        cursor = direct.dispatch(Put("a")).cursor
        assert next(stream)[:2] == ("change", cursor)


def test_resuming_while_pruning_passes_over_nothing_unannounced(http, path, direct):
    def write_and_prune():
        for _ in range(40):
            direct.dispatch_all([Put("a")] * 3)
            direct.prune(sk.Retention(revisions=3))

    direct.dispatch_all([Put("a")] * 4)
    direct.prune(sk.Retention(revisions=3))
    with ThreadPoolExecutor(1) as threads:
        pruning = threads.submit(write_and_prune)
        while True:
            for offset in (-1, 0, 1):
                after = http.get(f"{path}/info").json()["oldest"] + offset
                with events(http, path, params={"after": after}) as stream:
                    name, _, data = next(stream)
                if name == "change":
                    assert (data["revision"], offset >= 0) == (after + 1, True)
                else:
                    assert (name, data["reason"]) == ("resync", "revision-pruned")
                    assert data["state"]["total"] == data["revision"]
                    assert after < http.get(f"{path}/info").json()["oldest"]
            if pruning.done():
                break
        pruning.result()


def test_a_delete_is_announced_to_open_and_to_resumed_streams(http, path):
    old = put(http, path, "old").json()["cursor"]
    with events(http, path) as stream:
        assert next(stream)[:2] == ("snapshot", old)
        http.delete(path)
        name, _, data = next(stream)
        assert (name, data["revision"], data["state"]["items"]) == ("resync", 0, {})
        new = put(http, path, "new").json()["cursor"]
        assert next(stream)[:2] == ("change", new)
    with events(http, path, params={"after": old}) as stream:
        name, cursor, data = next(stream)
        assert (name, cursor, data["reason"]) == ("resync", new, "cursor-invalid")


def test_line_breaks_in_a_request_do_not_break_an_event(http, path):
    state = {"items": {"a": {"b": [1, "x\ny"]}}, "total": 0}
    body = json.dumps({"state": state}, indent=2)
    http.post(f"{path}/reset", content=body, headers={"content-type": "application/json"})
    with events(http, path) as stream:
        assert next(stream)[2]["state"] == state


def test_direct_commits_during_and_after_the_backlog_arrive_in_order(http, path, direct):
    direct.dispatch_all([Put(str(n)) for n in range(450)])
    with ThreadPoolExecutor() as threads, events(http, path, params={"after": 0}) as stream:
        threads.submit(lambda: [direct.dispatch(Put("a")) for _ in range(50)])
        assert [data["revision"] for *_, data in islice(stream, 500)] == list(range(1, 501))
        cursor = direct.dispatch(Put("b")).cursor
        assert next(stream)[1] == cursor


def test_a_subscriber_that_stops_reading_holds_nobody_up_and_loses_nothing(http, path):
    with events(http, path, params={"after": 0}) as stalled:
        for number in range(1, 21):  # Far more than the sockets between us can hold.
            assert put(http, path, "a", f"{number}" + "x" * 500_000).json()["revision"] == number
        assert [data["revision"] for *_, data in islice(stalled, 20)] == list(range(1, 21))


@pytest.mark.parametrize("route", ["stream", "changes?wait=60"])
def test_subscribers_that_leave_at_once_free_their_slots(worker, http, path, route):
    until(lambda: subscribers(http) == 0)
    with bare_request(worker, f"GET {path}/{route}"):
        until(lambda: subscribers(http) == 1)
        for _ in range(200):
            bare_request(worker, f"GET {path}/{route}").close()
    until(lambda: subscribers(http) == 0, seconds=20)  # Sooner than a long poll ends by itself.
    assert put(http, path).json()["revision"] == 1


def test_the_worker_answers_while_a_write_waits_for_the_lock(worker, http, path):
    with ThreadPoolExecutor() as threads:
        with write_lock(worker.root):
            waiting = threads.submit(put, http, path, timeout=60)
            assert put(http, path, timeout=0.2).json()["code"] == "deadline-exceeded"
            assert http.get("/healthz").status_code == 200
            assert http.get(path).json()["revision"] == 0
            assert not waiting.done()
        assert waiting.result().json()["revision"] == 1


def test_a_shared_stream_names_the_instance_of_each_event(http, path, instance):
    other = f"{instance}.b"
    cursor = put(http, path).json()["cursor"]
    followed = [("test.shelf", instance, cursor), ("test.scratch", other, None)]
    with shared_events(http, followed) as stream:
        assert next(stream) == (
            1,
            "snapshot",
            http.get(f"/v1/states/test.scratch/{other}").json(),
        )
        put(http, path)
        assert next(stream) == (0, "change", http.get(f"{path}/changes").json()["changes"][1])
    until(lambda: subscribers(http) == 0)


def test_a_shared_stream_drops_only_what_it_cannot_follow(http, path, instance):
    followed = [
        ("test.absent", instance, None),
        ("test.shelf", "a/b", None),
        ("test.shelf", instance, "soon"),
        ("test.shelf", instance, 9),
    ]
    with shared_events(http, followed) as stream:
        first = {i: (name, d.get("code") or d["reason"]) for i, name, d in islice(stream, 4)}
        assert first == {
            0: ("dropped", "unknown-state"),
            1: ("dropped", "invalid-input"),
            2: ("dropped", "invalid-input"),
            3: ("resync", "revision-unknown"),
        }
        put(http, path)
        assert next(stream)[:2] == (3, "change")
    with shared_events(http, followed[:1]) as stream:
        assert [event[:2] for event in stream] == [(0, "dropped")]


def test_a_shared_stream_takes_from_one_to_a_thousand_instances(http, instance):
    followed = [("test.scratch", f"{instance}.{n}", None) for n in range(1001)]
    with shared_events(http, followed[:1000]) as stream:
        assert {index for index, _, _ in islice(stream, 1000)} == set(range(1000))
    until(lambda: subscribers(http) == 0)
    for count in 0, 1001:
        body = {"instances": [{"state": "test.shelf", "instance": instance}] * count}
        assert http.post("/v1/stream", json=body).json()["code"] == "invalid-input"


def sent_once(http, instance, **item):
    body = {"instances": [{"state": "test.shelf", "instance": instance, **item}], "once": True}
    return [event[1:] for event in attributed(http.post("/v1/stream", json=body).iter_lines())]


def test_a_stream_asked_once_ends_when_it_has_caught_up(http, path, instance):
    puts = [{"event": "put", "payload": {"id": "a"}}] * 250
    http.post(f"{path}/batch", json={"events": puts})
    assert [c["revision"] for _, c in sent_once(http, instance, after=1)] == [*range(2, 251)]
    assert sent_once(http, instance, after=250) == []
    assert sent_once(http, instance) == [("snapshot", http.get(path).json())]


def test_a_head_is_sent_alone_and_says_when_the_history_is_another(http, path, instance):
    def head_after(cursor):
        [(name, head)] = sent_once(http, instance, head=True, after=cursor)
        assert name == "head"
        return head

    empty, first = head_after(None)["cursor"], put(http, path).json()["cursor"]
    assert head_after(empty) == head_after(first) == {"revision": 1, "cursor": first}
    http.delete(path)
    assert head_after(first) == {"revision": 0, "cursor": empty, "reason": "cursor-invalid"}
    put(http, path, "other")
    assert head_after(first)["reason"] == "cursor-invalid"
