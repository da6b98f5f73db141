"""A LangGraph chat that goes on where it stopped: `python langgraph_chat.py Hello`."""

import sys

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from statekernel.integrations.langgraph import Checkpointer


def model(state: MessagesState):
    """Stands in for a real model, and shows what it was given."""
    said = [message.text for message in state["messages"] if message.type == "human"]
    return {"messages": [AIMessage(f"You have said: {', '.join(said)}")]}


builder = StateGraph(MessagesState).add_node(model).add_edge(START, "model")

with Checkpointer() as checkpointer:
    graph = builder.compile(checkpointer=checkpointer)
    state = graph.invoke({"messages": [sys.argv[1]]}, {"configurable": {"thread_id": "demo"}})
    print(state["messages"][-1].text)
