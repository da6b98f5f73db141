"""Storage for agent frameworks. Each adapter is a module, which imports its framework.

The states that they keep need no framework: `statekernel serve statekernel.integrations`.
"""

from statekernel.integrations.states.session import openai_sessions
from statekernel.integrations.states.thread import langgraph_threads
from statekernel.integrations.states.transcript import claude_transcripts

__all__ = ["claude_transcripts", "langgraph_threads", "openai_sessions"]
