import asyncio
import json

import pytest
from claude_agent_sdk import InMemorySessionStore
from claude_agent_sdk.testing import run_session_store_conformance

import statekernel as sk
from statekernel import clock
from statekernel.engine import history
from statekernel.integrations import claude_transcripts
from statekernel.integrations.claude_agent import SessionStore
from statekernel.integrations.states.transcript import Append
from statekernel_service import cli

KEY = {"project_key": "-home-ada-app", "session_id": "0b7e2c1e-5d0c-4f6b-9a57-3f1f0e6f8a11"}


@pytest.fixture
def store():
    with SessionStore() as store:
        yield store


def entry(**members):
    return {"type": "user", **members}


def test_the_sdks_conformance_suite_passes_and_odd_entries_come_back(url):
    def emptied():
        with sk.open(claude_transcripts, instance="any", url=url) as any_one:
            for each in sk.instances(claude_transcripts, url=url):
                any_one.sibling(each.name).delete()
        return store

    with SessionStore(url) as store:
        # The suite passes over an optional method that a store lacks.
        assert store.list_sessions and store.list_session_summaries
        assert store.delete and store.list_subkeys
        asyncio.run(run_session_store_conformance(emptied))
        cut = "half \ud83d"
        entries = [
            entry(uuid=cut, message={"content": cut, cut: "\x00 \\ud83d 😀"}),
            entry(output="x" * (2 << 20), big=2**80, deep=json.loads("[" * 300 + "]" * 300)),
        ]
        asyncio.run(store.append(KEY, entries))
        assert asyncio.run(store.load(KEY)) == entries
        [summary] = asyncio.run(store.list_session_summaries(KEY["project_key"]))
        assert summary["data"]["first_prompt"] == cut


def test_an_entry_that_is_sent_again_keeps_its_place_unless_it_has_no_uuid(store):
    asyncio.run(store.append(KEY, [entry(uuid="1"), entry(), entry(uuid=1)]))
    asyncio.run(store.append(KEY, [entry(uuid="1", n=2), entry()]))
    assert asyncio.run(store.load(KEY)) == [entry(uuid="1", n=2), entry(), entry(uuid=1), entry()]


def test_appends_that_are_awaited_together_keep_their_order(store):
    async def append_all():
        await asyncio.gather(*(store.append(KEY, [entry(n=n)]) for n in range(30)))

    asyncio.run(append_all())
    assert [each["n"] for each in asyncio.run(store.load(KEY))] == list(range(30))


def test_a_summary_takes_in_what_a_killed_writer_appended(store):
    entries, reference = (
        [entry(message={"content": "Hi"}), entry(aiTitle="T")],
        InMemorySessionStore(),
    )
    asyncio.run(reference.append(KEY, entries))
    asyncio.run(store.append(KEY, entries[:1]))
    [instance] = sk.instances(claude_transcripts)
    with sk.open(claude_transcripts, instance=instance.name) as raw:
        raw.dispatch(Append(json.dumps(KEY), [(None, json.dumps(entries[1]))]))
    [ours], [theirs] = (
        asyncio.run(each.list_session_summaries(KEY["project_key"])) for each in (store, reference)
    )
    assert ours["data"] == theirs["data"]


def test_listing_loads_no_transcript_even_after_a_retry_and_a_prune(store, monkeypatch):
    for key in KEY, KEY | {"subpath": "a/b"}, KEY:
        asyncio.run(store.append(key, [entry(uuid="1", aiTitle="T")]))
    next_year = clock.now() + 365 * 86_400_000_000
    monkeypatch.setattr(clock, "now", lambda: next_year)
    for each in sk.instances(claude_transcripts):
        with sk.open(claude_transcripts, instance=each.name) as raw:
            raw.prune()
    monkeypatch.delattr(history, "load_head")
    with SessionStore() as new:
        [listed] = asyncio.run(new.list_sessions(KEY["project_key"]))
        [summary] = asyncio.run(new.list_session_summaries(KEY["project_key"]))
        assert asyncio.run(new.list_subkeys(KEY)) == ["a/b"]
    assert summary == listed | {"data": {"is_sidechain": False, "ai_title": "T"}}
    assert listed["session_id"] == KEY["session_id"]


def test_the_latest_session_is_still_the_latest_after_a_move(postgres, monkeypatch):
    with SessionStore() as store:
        for session in "ba":
            asyncio.run(store.append(KEY | {"session_id": session}, [entry()]))
        before = asyncio.run(store.list_sessions(KEY["project_key"]))
    monkeypatch.setenv("STATEKERNEL_URL", postgres.fresh_url())
    assert cli.run(["move", "--yes"]) == 0
    with SessionStore() as store:
        assert asyncio.run(store.list_sessions(KEY["project_key"])) == before


def test_a_subagent_with_the_longest_key_can_be_deleted(store):
    key = dict.fromkeys(["project_key", "session_id", "subpath"], "a" * 100)
    asyncio.run(store.append(key, [entry()]))
    asyncio.run(store.delete(key))
    assert asyncio.run(store.load(key)) is None


@pytest.mark.parametrize("key", [KEY, {**KEY, "subpath": "agent"}])
def test_a_delete_that_follows_an_append_closely_leaves_nothing(store, key, monkeypatch):
    query = sk.Store.query

    def after_a_delete(opened, *arguments):
        opened.delete()
        return query(opened, *arguments)

    monkeypatch.setattr(sk.Store, "query", after_a_delete)
    asyncio.run(store.append(key, [entry()]))
    assert list(sk.instances(claude_transcripts)) == []


def test_keys_of_any_text_stay_apart_and_are_listed_as_given(store):
    texts = ["a", "a:a", "a/a", "A", " ", "日本", "\ud83d", "a" * 300]

    async def check():
        for project in texts[:3]:
            for session in texts:
                key = {"project_key": project, "session_id": session}
                await store.append(key, [entry(**key)])
        for subpath in texts:
            await store.append(
                {"project_key": "a", "session_id": "a", "subpath": subpath}, [entry()]
            )
        assert sorted(await store.list_subkeys({"project_key": "a", "session_id": "a"})) == sorted(
            texts
        )
        await store.delete({"project_key": "a", "session_id": "a"})
        for project, left in ("a", texts[1:]), ("a:a", texts), ("a/a", texts):
            assert sorted(
                each["session_id"] for each in await store.list_sessions(project)
            ) == sorted(left)
            for key in ({"project_key": project, "session_id": session} for session in left):
                assert await store.load(key) == [entry(**key)]

    asyncio.run(check())
