import asyncio
import operator
import random
import subprocess
import sys
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, interrupt

import statekernel as sk
from statekernel.integrations import langgraph_threads
from statekernel.integrations.langgraph import Checkpointer, messages
from statekernel.integrations.langgraph.trees import Splitter, join

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def saver():
    with Checkpointer() as saver:
        yield saver


def graph_of(node, saver=None, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(saver)


def reply(state):
    count = len(state["messages"])
    return {"messages": [AIMessage(f"answer {count}", id=f"a{count}")]}


def talk(graph, turns, start=0, config=THREAD, size=1):
    for n in range(start, start + turns):
        text = f"question {n} " + random.Random(n).randbytes(size).hex()
        state = graph.invoke({"messages": [HumanMessage(text, id=f"q{n}")]}, config)
    return state


def stored_thread():
    return sk.open(langgraph_threads, instance=f"{sk.workspace_id()}:t")


def stored_bytes():
    with stored_thread() as store:
        return len(store.read().json)


def test_the_conformance_suite_passes_with_every_capability(url):
    @checkpointer_test(name="statekernel")
    async def make():
        with Checkpointer(url) as saver:
            yield saver

    results = asyncio.run(validate(make)).results
    assert {name: each.failures for name, each in results.items() if not each.passed} == {}
    assert {"prune", "copy_thread", "delete_for_runs"} < results.keys()


scalars = (
    st.none() | st.integers(-5, 5) | st.binary(max_size=3) | st.sampled_from(["a", "b" * 2000])
)
values = st.recursive(
    scalars | st.integers(0, 700).map(lambda n: [f"item {each % 300}" for each in range(n)]),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner)
        | st.dictionaries(st.integers(0, 99) | st.text(max_size=2), inner)
    ),
)


@settings(max_examples=40)
@given(values | st.integers(0, 200).map(lambda n: dict.fromkeys(range(n, 0, -1), "a")))
def test_a_value_comes_back_as_from_the_serializer_alone(value):
    serde = JsonPlusSerializer()
    splitter = Splitter(serde.dumps_typed, ())
    joined = join(serde.loads_typed, splitter.blobs, splitter.split(value))
    assert repr(joined) == repr(serde.loads_typed(serde.dumps_typed(value)))


def edited(message, **fields):
    vars(message).update(fields)
    return message


def saved_and_read(saver, value):
    checkpoint = empty_checkpoint() | {"channel_values": {"said": value}}
    config = saver.put(THREAD, checkpoint, {}, {"said": 1})
    return saver.get_tuple(config).checkpoint["channel_values"]["said"]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_message_comes_back_as_from_the_serializer_alone(saver):
    call = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    said = [
        SystemMessage("Be brief", name="rules"),
        HumanMessage([{"type": "text", "text": "Hi"}], additional_kwargs={1: (2, {3}, b"4")}),
        AIMessage("", additional_kwargs={"tool_calls": [call]}, usage_metadata=usage),
        ToolMessage("done", tool_call_id="c", artifact={"rows": [1.0, None]}, status="error"),
        ToolMessage("done", tool_call_id="c", artifact=HumanMessage("inside")),
        HumanMessage("with an extra field", mood="good"),
        AIMessageChunk("of another class"),
        edited(AIMessage("", additional_kwargs={"tool_calls": [call]}), tool_calls=[]),
        edited(HumanMessage("to be coerced"), id=5),
        edited(HumanMessage("not valid"), content=None),
    ]
    expected = saver.serde.loads_typed(saver.serde.dumps_typed(said))
    for ours, theirs in zip(saved_and_read(saver, said), expected, strict=True):
        assert ours == theirs and ours.__getstate__() == theirs.__getstate__()


def test_a_message_that_was_saved_with_other_fields_gets_todays():
    serde = JsonPlusSerializer()
    kind, _ = messages.dump(serde, AIMessage("Hi"))
    _, data = serde.dumps_typed({"content": "Hi", "example": False})
    assert messages.load(serde, (kind, data)) == AIMessage("Hi", example=False)
    _, data = serde.dumps_typed({"content": None})
    assert messages.load(serde, (kind, data)) == edited(AIMessage(""), content=None)


def test_a_serializer_of_ones_own_is_given_each_message():
    class Discreet(JsonPlusSerializer):
        def dumps_typed(self, value):
            return super().dumps_typed("hidden" if isinstance(value, HumanMessage) else value)

    with Checkpointer(serde=Discreet()) as saver:
        assert saved_and_read(saver, [HumanMessage("secret")]) == ["hidden"]


def add_all(notes, writes):
    return notes + [note for write in writes for note in write]


class Desk(TypedDict):
    messages: Annotated[list, add_messages]
    files: Annotated[dict, operator.or_]
    notes: Annotated[list, DeltaChannel(add_all, snapshot_frequency=4)]


def work(state):
    last = state["messages"][-1].text
    if last.endswith("ask"):
        last += interrupt("sure?")
    if last.endswith("trim"):
        return {"messages": [RemoveMessage(state["messages"][0].id)]}
    return reply(state) | {"files": {f"f{len(last) % 12}": last}, "notes": [last]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_random_runs_edits_and_forks_leave_the_history_that_langgraphs_own_saver_has(durability):
    def play(savers):
        chance, seen = random.Random(3), []
        graphs = [graph_of(work, saver, Desk) for saver in savers]
        for n in range(30):
            graph, config = graphs[chance.randrange(2) % len(graphs)], THREAD
            if n > 3 and chance.random() < 0.3:
                config = chance.choice(list(graph.get_state_history(THREAD, limit=6))).config
            if n > 3 and n % 7 == 0:
                graph.update_state(config, None, "__copy__")
                graph.update_state(THREAD, {"messages": [HumanMessage("edit", id="q2")]}, "node")
                continue
            text = "x" * n + chance.choice(["", "", "ask", "trim"] if n else [""])
            given = {"messages": [HumanMessage(text, id=f"q{n}")]}
            if "__interrupt__" in graph.invoke(given, config, durability=durability):
                seen.append(graphs[-1].invoke(Command(resume="!"), THREAD, durability=durability))
        return seen, [(each.values, each.next) for each in graphs[0].get_state_history(THREAD)]

    with Checkpointer() as one, Checkpointer() as other:
        assert play([one, other]) == play([InMemorySaver()])


def test_a_message_that_is_edited_in_place_is_saved_as_edited(saver):
    def edit(state):
        state["messages"][0].additional_kwargs["seen"] = len(state["messages"])
        return reply(state)

    graph = graph_of(edit, saver)
    talk(graph, 3)
    assert graph.get_state(THREAD).values["messages"][0].additional_kwargs == {"seen": 5}


@pytest.mark.parametrize(
    "node",
    [
        reply,
        lambda state: {"messages": state["messages"] + reply(state)["messages"]},
        graph_of(reply),
    ],
    ids=["appends", "returns-all", "subgraph"],
)
def test_a_late_turn_stores_about_as_much_as_an_early_one(saver, node):
    graph = graph_of(node, saver)
    talk(graph, 15, size=2000)
    early = stored_bytes()
    talk(graph, 25, start=15, size=2000)
    assert stored_bytes() / 40 < 1.5 * early / 15


def test_pruning_frees_what_only_older_checkpoints_used(saver, state_root):
    class Draft(TypedDict):
        text: str

    graph = graph_of(lambda state: {}, saver, Draft)
    for n in range(10):
        last = graph.invoke({"text": random.Random(n).randbytes(50_000).hex()}, THREAD)
    before = (state_root / "state.db").stat().st_size + (state_root / "state.db-wal").stat().st_size
    saver.prune(["t"])
    assert [each.values for each in graph.get_state_history(THREAD)] == [last]
    assert stored_bytes() < 140_000
    assert (state_root / "state.db").stat().st_size < before / 5
    with pytest.raises(ValueError, match="keep_latest"):
        saver.prune(["t"], strategy="latest")


@pytest.mark.parametrize("turns", [2, 7])
def test_pruning_keeps_what_a_delta_channel_is_rebuilt_from(saver, turns):
    graph = graph_of(work, saver, Desk)
    state = talk(graph, turns)
    saver.prune(["t"])
    assert graph.get_state(THREAD).values == state and len(state["notes"]) == turns
    assert len(list(saver.list(THREAD))) < 12


def test_deleting_a_run_keeps_what_a_delta_channel_is_rebuilt_from(saver):
    graph = graph_of(work, saver, Desk)
    for n in range(7):
        state = talk(graph, 1, n, THREAD | {"metadata": {"run_id": f"run {n}"}})
    saver.delete_for_runs([f"run {n}" for n in range(6)])
    assert graph.get_state(THREAD).values == state
    assert not list(saver.list(THREAD, filter={"run_id": "run 0"}))


def test_pruning_frees_a_write_that_came_after_its_checkpoint_was_pruned(saver):
    talk(graph_of(reply, saver), 2)
    old = saver.get_tuple(THREAD).parent_config
    saver.prune(["t"])
    saver.put_writes(old, [("messages", "x" * 100_000)], "late")
    saver.prune(["t"])
    assert stored_bytes() < 10_000


def test_redact_says_that_it_cannot_change_a_message_wherever_that_is_stored(saver):
    texts = [f"the password of user {n} is hunter{n}" for n in range(100)]
    graph_of(reply, saver).invoke({"messages": texts}, THREAD)
    saver.prune(["t"])
    with stored_thread() as store:
        for text in texts[::7]:
            assert "base64" in store.redact(text, dry_run=True).unreached[0]
        assert "base64" not in store.redact("never said", dry_run=True).unreached[0]
    command = [sys.executable, "-m", "statekernel_service", "redact", "agents.langgraph"]
    plan = subprocess.check_output([*command, "--all", "--dry-run"], input=texts[50], text=True)
    assert "It will stay in" in plan and "not found" not in plan


def test_each_read_gives_messages_of_its_own(saver):
    graph = graph_of(reply, saver)
    state = graph.invoke({"messages": [f"question {n}" for n in range(200)]}, THREAD)
    for _ in range(4):
        read = graph.get_state(THREAD).values
        assert read == state
        for message in read["messages"]:
            message.additional_kwargs["seen"] = True


@pytest.mark.parametrize("strategy", ["keep_latest", "delete"])
def test_a_run_is_saved_whole_when_another_checkpointer_removes_what_it_builds_on(saver, strategy):
    def node(state):
        if len(state["messages"]) == 5:
            with Checkpointer() as other:
                graph_of(reply, other).update_state(
                    THREAD, {"messages": [RemoveMessage("q0")]}, "node"
                )
                other.prune(["t"], strategy=strategy)
        return reply(state)

    graph = graph_of(node, saver)
    talk(graph, 2)
    state = graph.invoke({"messages": [HumanMessage("last")]}, THREAD, durability="sync")
    with Checkpointer() as other:
        assert graph_of(reply, other).get_state(THREAD).values == state
    assert len(state["messages"]) == 6


def test_a_thread_copied_from_another_saver_goes_on(saver):
    theirs = InMemorySaver()
    talk(graph_of(reply, theirs), 2)
    for each in theirs.list(THREAD):
        config = each.parent_config or THREAD
        saver.put(config, each.checkpoint, each.metadata, each.checkpoint["channel_versions"])
    assert talk(graph_of(reply, saver), 2, start=2) == talk(graph_of(reply, theirs), 2, start=2)


def test_threads_of_any_id_are_listed_newest_first_and_copied(saver):
    ids = ["a", "a b", "日本", "\ud83d", "x" * 500]
    graph = graph_of(reply, saver)
    asyncio.run(graph.ainvoke({"messages": ["hi"]}, {"configurable": {"thread_id": ids[0]}}))
    for id in ids[1:]:
        saver.copy_thread(ids[0], id)
        talk(graph, 1, config={"configurable": {"thread_id": id}})
    newest = list(saver.list(None, filter={"step": 4}))
    assert [each.config["configurable"]["thread_id"] for each in newest] == ids[:0:-1]
    assert {len(each.checkpoint["channel_values"]["messages"]) for each in newest} == {4}
