"""LangGraph's `SqliteSaver.put` alone, with no graph around it and the state held in memory."""

import sqlite3

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks import workload


class Contender:
    stride = 10

    def __init__(self, path, shape, size):
        connection = sqlite3.connect(path, check_same_thread=False)
        self.saver = SqliteSaver(connection)
        self.saver.setup()
        self.close = connection.close
        workload.check("synchronous", connection.execute("PRAGMA synchronous").fetchone()[0], 2)
        self.shape = shape
        self.state = {"count": 0, "last": None, "records": workload.records(shape, size)}
        self.config = {"configurable": {"thread_id": "bench", "checkpoint_ns": ""}}

    def prepare(self, event):
        return event, empty_checkpoint()

    def write(self, prepared, key):
        event, checkpoint = prepared
        state = checkpoint["channel_values"] = self.state
        state["count"] += 1
        state["last"] = event
        workload.touch(self.shape, state["records"], event)
        self.config = self.saver.put(self.config, checkpoint, {"step": state["count"]}, {})

    def count(self):
        return self.saver.get(self.config)["channel_values"]["count"]
