"""One LangGraph conversation on one checkpointer: `python -m benchmarks.conversation NAME PATH`.

Each line of input is `talk TURNS` or `resume TURNS`, and is answered with the seconds that it took.
Each `resume` opens a new checkpointer. Only the first pays for modules that load on first use.
"""

import gc
import random
import sys
import time
from contextlib import ExitStack
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from benchmarks.workload import check

CONFIG = {"configurable": {"thread_id": "bench"}}
chance = random.Random(1)
WORDS = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 8))) for _ in range(2000)]


def add_all(messages, writes):
    return add_messages(messages, [message for write in writes for message in write])


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_all)]


def message(kind, words):
    return [kind(" ".join(chance.choices(WORDS, k=words)), id=chance.randbytes(16).hex())]


def connector(name):
    """Imports that contender alone. Gives a function from a path to a saver and what to close."""
    if name == "kernel":
        from statekernel.integrations.langgraph import Checkpointer

        return lambda path: (saver := Checkpointer(f"sqlite://{path}"), saver)
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver

    return lambda path: (SqliteSaver(db := sqlite3.connect(path, check_same_thread=False)), db)


def main(name, path):
    builder = StateGraph(DeltaState if name == "delta" else MessagesState)
    builder.add_node("model", lambda _: {"messages": message(AIMessage, 130)})
    builder.add_edge(START, "model")
    graph, connect = builder.compile(), connector(name)
    with ExitStack() as stack:
        for line in sys.stdin:
            command, turns = line.split()
            if command == "resume" or not graph.checkpointer:
                stack.close()
                gc.collect()
                started = time.perf_counter()
                graph.checkpointer, resource = connect(path)
                stack.callback(resource.close)
            if command == "resume":
                messages = graph.get_state(CONFIG).values["messages"]
                print(time.perf_counter() - started, flush=True)
                check("messages", len(messages), 2 * int(turns))
            else:
                started = time.process_time()
                for _ in range(int(turns)):
                    graph.invoke({"messages": message(HumanMessage, 30)}, CONFIG)
                print(time.process_time() - started, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
