"""A Claude Agent SDK transcript, of a session or of a subagent. Its values are JSON text."""

from itertools import islice

import msgspec

import statekernel as sk
from statekernel.integrations.states import BUDGETS, RETENTION


class Transcript(msgspec.Struct):
    key: str = ""
    summary: str = "{}"
    summarized: int = 0
    """How many of the entries the summary covers."""
    entries: sk.Table[str] = msgspec.field(default_factory=sk.Table[str])
    """By uuid, or without one by position."""


class Append(msgspec.Struct):
    key: str
    entries: list[tuple[str | None, str]]
    """Each with its uuid. One that is sent again replaces the earlier one, in its place."""


class Summarize(msgspec.Struct):
    """Send it with the cursor at which the summary covers every entry."""

    key: str
    """For a listing, which reads this event alone."""
    summary: str


class Overview(msgspec.Struct):
    key: str
    summary: str
    unsummarized: list[str]


def reduce(state: Transcript, event: Append | Summarize, ctx: sk.Context) -> None:
    match event:
        case Append():
            state.key = event.key
            for uuid, entry in event.entries:
                state.entries[uuid or f"#{len(state.entries)}"] = entry
        case Summarize():
            state.summary, state.summarized = event.summary, len(state.entries)


def entries(state: Transcript) -> list[str]:
    """Every entry, oldest first."""
    return list(state.entries.values())


def overview(state: Transcript) -> Overview:
    """The key and the summary, with the entries that the summary has yet to take in."""
    newest = islice(reversed(state.entries.values()), len(state.entries) - state.summarized)
    return Overview(state.key, state.summary, list(newest)[::-1])


claude_transcripts = sk.define_state(
    "agents.claude",
    schema=Transcript,
    initial=Transcript(),
    events={"append": Append, "summarize": Summarize},
    reduce=reduce,
    queries={"entries": entries, "overview": overview},
    budgets=BUDGETS,
    # Not by age, which would take an idle transcript's last `Summarize` out of its history.
    retention=sk.Retention(revisions=1000, keys=RETENTION.keys),
)
"""The definition of `agents.claude`, in which `SessionStore` keeps transcripts."""
