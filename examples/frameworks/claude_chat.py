"""A Claude Agent SDK chat that goes on from any machine: `python claude_chat.py Hello`.

It needs ANTHROPIC_API_KEY, and calls the model at ANTHROPIC_BASE_URL if that is set.
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from statekernel.integrations.claude_agent import SessionStore


async def main(prompt):
    with SessionStore() as store:
        options = ClaudeAgentOptions(session_store=store, continue_conversation=True)
        async for message in query(prompt=prompt, options=options):
            if isinstance(message, ResultMessage):
                print(message.result)


asyncio.run(main(sys.argv[1]))
