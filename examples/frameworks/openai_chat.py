"""An OpenAI Agents chat that goes on where it stopped: `python openai_chat.py Hello`."""

import asyncio
import sys

from agents import Agent, RunConfig, Runner
from agents.testing import ModelStep, ScriptedModel, assistant_message

from statekernel.integrations.openai_agents import Session


def answer(call):
    """Stands in for a real model, and shows what it was given."""
    said = [item["content"] for item in call.input if item.get("role") == "user"]
    return [assistant_message(f"You have said: {', '.join(said)}")]


agent = Agent(name="Assistant", model=ScriptedModel([ModelStep.respond(answer)]))
offline = RunConfig(tracing_disabled=True)

result = asyncio.run(Runner.run(agent, sys.argv[1], session=Session("demo"), run_config=offline))
print(result.final_output)
