"""What holds for all three adapters."""

import asyncio
import multiprocessing
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.base import empty_checkpoint

import statekernel as sk
from statekernel.core.names import is_name
from statekernel.integrations import openai_agents
from statekernel.integrations.claude_agent import SessionStore
from statekernel.integrations.conversations import name_for
from statekernel.integrations.langgraph import Checkpointer
from statekernel.integrations.openai_agents import Session
from statekernel.integrations.states import session

EXAMPLES = Path(__file__).parents[2] / "examples/frameworks"
KEY = {"project_key": "-home-ada-app", "session_id": "s1"}
THREAD = {"configurable": {"thread_id": "Ada's chat", "checkpoint_ns": ""}}
WRITERS, WRITES = 3, 8


@given(st.text(st.characters(), max_size=200) | st.text("a:-._\n", max_size=200))
def test_any_id_has_a_valid_name_that_no_other_id_has(id):
    name = name_for(id)
    assert is_name(name) and is_name(short := name_for(id, 38, colons=False))
    assert len(short) <= 38 and ":" not in short
    assert name == id or name_for(name) != name


def write(writer):
    async def each_in_turn():
        with SessionStore() as store, Checkpointer() as saver:
            for text in (f"{writer} {n}" for n in range(WRITES)):
                await Session("user:42").add_items([{"content": text}])
                await store.append(KEY, [{"type": "user", "uuid": text, "customTitle": text}])
                checkpoint = empty_checkpoint() | {"channel_values": {"said": ["shared", text]}}
                await saver.aput(THREAD, checkpoint, {}, {"said": 1})
                first = {"configurable": THREAD["configurable"] | {"checkpoint_id": "0"}}
                await saver.aput_writes(first, [("said", text)], text)

    asyncio.run(each_in_turn())


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_processes_that_write_one_conversation_lose_nothing_and_ls_names_it(url, monkeypatch):
    monkeypatch.setenv("STATEKERNEL_URL", url)
    # Forked, as importing the frameworks again would take seconds for each.
    writers = [
        multiprocessing.get_context("fork").Process(target=write, args=[n], daemon=True)
        for n in range(WRITERS)
    ]
    for process in writers:
        process.start()
    for process in writers:
        process.join(60)
    assert [process.exitcode for process in writers] == [0] * WRITERS
    with SessionStore() as store, Checkpointer() as saver:
        entries = [each["uuid"] for each in asyncio.run(store.load(KEY))]
        [summary] = asyncio.run(store.list_session_summaries(KEY["project_key"]))
        saved = [each.checkpoint["channel_values"]["said"][1] for each in saver.list(THREAD)][::-1]
        first = saver.put(THREAD, empty_checkpoint() | {"id": "0"}, {}, {})
        written = [value for _, _, value in saver.get_tuple(first).pending_writes]
    items = [each["content"] for each in asyncio.run(Session("user:42").get_items())]
    expected = [f"{writer} {n}" for writer in range(WRITERS) for n in range(WRITES)]
    for found in entries, saved, items:
        assert sorted(found, key=lambda text: text[0]) == expected
    assert sorted(written) == sorted(expected)
    assert summary["data"]["custom_title"] == entries[-1]
    listed = subprocess.check_output([sys.executable, "-m", "statekernel_service", "ls"], text=True)
    for name in ":user:42 ", ":Ada-s-chat--", " home-ada-app--", ":s1 ":
        assert name in listed


@pytest.mark.parametrize("has_url", [False, True])
def test_two_projects_share_an_id_only_if_they_pass_a_url(has_url, tmp_path, monkeypatch):
    monkeypatch.setenv("STATEKERNEL_URL", f"sqlite://{tmp_path}/everyones.db")
    url, ids, opened = f"sqlite://{tmp_path}/both.db" if has_url else None, ["1", "1" * 128], []
    for project in "a" * 100, "b":
        (tmp_path / project).mkdir()
        monkeypatch.chdir(tmp_path / project)
        opened.append((Checkpointer(url), [Session(id, url) for id in ids]))
    for saver, sessions in opened:
        for each in sessions:
            asyncio.run(each.add_items([{"content": "Hi"}]))
            thread = {"configurable": {"thread_id": each.session_id}}
            saver.put(thread, empty_checkpoint(), {"run_id": "r"}, {})
    for saver, sessions in opened:
        listed = [each.config["configurable"]["thread_id"] for each in saver.list(None)]
        assert sorted(listed) == sorted(ids * (1 + has_url))
        assert {len(asyncio.run(each.get_items())) for each in sessions} == {1 + has_url}
    with opened[0][0] as one, opened[1][0] as other:
        one.delete_for_runs(["r"])
        assert len(list(other.list(None))) == (0 if has_url else 2)


def test_a_full_conversation_refuses_more_and_can_still_be_read_and_shortened(monkeypatch):
    small = sk.define_state(
        "agents.openai",
        schema=session.Session,
        initial=session.Session(),
        events={"add": session.Add, "pop": session.Pop},
        reduce=session.reduce,
        queries={"latest": session.latest},
        budgets=sk.Budgets(state_bytes=1 << 20),
    )
    monkeypatch.setattr(openai_agents, "openai_sessions", small)
    full, item = Session("full"), {"content": "x" * 600_000}
    asyncio.run(full.add_items([item]))
    with pytest.raises(sk.BudgetExceeded, match=r"agents\.openai/.*full would pass 1 MiB.*new id"):
        asyncio.run(full.add_items([{"content": "small"}, item]))
    assert asyncio.run(full.get_items()) == [item]
    assert asyncio.run(full.pop_item()) == item


def test_a_worker_without_the_states_says_how_to_serve_them(start_worker):
    with pytest.raises(sk.UnknownState, match=r"statekernel serve statekernel\.integrations"):
        asyncio.run(Session("a", start_worker("kv=local.kv").url).get_items())


def test_the_states_load_no_framework():
    code = "import sys, statekernel.integrations; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"agents", "claude_agent_sdk", "langchain_core", "langgraph"}.isdisjoint(loaded)


@pytest.mark.parametrize("example", ["langgraph_chat.py", "openai_chat.py"])
def test_an_example_goes_on_where_it_stopped(example, monkeypatch, capsys):
    for prompt in "Hello", "Again":
        monkeypatch.setattr(sys, "argv", [example, prompt])
        runpy.run_path(str(EXAMPLES / example))
    assert capsys.readouterr().out == "You have said: Hello\nYou have said: Hello, Again\n"
