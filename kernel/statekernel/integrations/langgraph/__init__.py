"""A LangGraph checkpointer, which stores only the channels and the items that a step changed."""

from statekernel.integrations import langgraph_threads as langgraph_threads

try:
    from statekernel.integrations.langgraph.checkpointer import Checkpointer
except ImportError as error:
    raise ImportError(f"{error}; pip install 'statekernel[langgraph]'") from error

__all__ = ["Checkpointer"]
