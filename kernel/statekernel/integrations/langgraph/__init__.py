"""A LangGraph checkpointer, which stores only the channels and the items that a step changed."""

from importlib import import_module

from statekernel.integrations import langgraph_threads as langgraph_threads

try:
    from statekernel.integrations.langgraph.checkpointer import Checkpointer
except ImportError as error:
    raise ImportError(f"{error}; pip install 'statekernel[langgraph]'") from error

# The kernel loads these on first use, for the sake of hooks. A first resume should not wait.
for _module in "drivers.sqlite", "engine.large_states", "engine.read_models", "core.evaluate":
    import_module(f"statekernel.{_module}")

__all__ = ["Checkpointer"]
