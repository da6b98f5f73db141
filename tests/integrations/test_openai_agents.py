import asyncio
import random
from contextlib import closing

import pytest
from agents import SQLiteSession
from agents.memory import Session as Protocol

from statekernel.integrations.openai_agents import Session

IDS = ["a", "user:1", "Ada's chat / 日本"]
TEXTS = ["", "hello", "😀", "half \ud83d", '\x00"\\', "x" * 100_000]


def random_call(chance):
    kind = chance.choices(["add_items", "get_items", "pop_item", "clear_session"], [8, 8, 5, 1])[0]
    if kind == "add_items":
        count = chance.randrange(4)
        item = {"role": "user", "n": chance.choice([1, 1.0, True, None, 2**70, (1, 2)])}
        return kind, [item | {"content": text} for text in chance.choices(TEXTS, k=count)]
    return (kind, chance.choice([None, -1, 0, 1, 3, 1000])) if kind == "get_items" else (kind,)


async def compare(url, path, seed, calls):
    chance, pairs = random.Random(seed), []
    for id, limit in zip(IDS, [None, 2, None], strict=True):
        settings = {"session_settings": {"limit": limit}}
        pairs.append((Session(id, url, **settings), SQLiteSession(id, path, **settings)))
    with closing(pairs[0][1]), closing(pairs[1][1]), closing(pairs[2][1]):
        for _ in range(calls):
            (name, *arguments), pair = random_call(chance), chance.choice(pairs)
            ours, theirs = [await getattr(session, name)(*arguments) for session in pair]
            assert repr(ours) == repr(theirs), name
        for ours, theirs in pairs:
            assert await ours.get_items(-1) == await theirs.get_items(-1)


def test_random_calls_give_what_sqlite_session_gives(url, tmp_path):
    asyncio.run(compare(url, tmp_path / "theirs.db", 1, 200 if "sqlite" in url else 30))


def test_a_batch_with_an_item_that_is_not_json_stores_nothing():
    session = Session("a")
    assert isinstance(session, Protocol)
    with pytest.raises(TypeError):
        asyncio.run(session.add_items([{"content": "fine"}, {"content": object()}]))
    assert asyncio.run(session.get_items()) == []
