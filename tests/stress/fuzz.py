"""Seeded mutations of good input for each parser: it gives a value or a typed error.

    PYTHONPATH=tests python -m stress.fuzz [ROUNDS [SEED]]

URLs are only parsed. Nothing here opens a socket or a file.
"""

import faulthandler
import json
import random
import re
import sys
from collections import Counter
from contextlib import closing
from functools import cache

import statekernel as sk
from statekernel.core.cursor import parse_position
from statekernel.core.document.document import Document
from statekernel.core.document.patch import apply_patch, parse_patch
from statekernel.core.names import Address
from statekernel.core.redaction.secret import Secret
from statekernel.core.redaction.values import Redactor
from statekernel.drivers.memory import MemoryDriver
from statekernel.drivers.postgres import url as postgres_url
from statekernel.drivers.redis import url as redis_url
from statekernel.drivers.sqlite.driver import path_of
from statekernel.engine.engine import Engine
from statekernel.engine.maintenance import transfer
from statekernel.hooks.formats.inputs import read_call
from statekernel.kits import kv, ledger
from statekernel.testing.stores import open_on
from statekernel_client.transport import Transport

VALUES = [
    *rb'null true -1 0 1.5 1e999 9223372036854775808 "" "-" [] {} [[]] {"a":null}'.split(),
    *rb'"\ud800" "\u0000" "0001-01-01T00:00:00+23:59" "9999-12-31T23:59:59-23:59"'.split(),
    b"9" * 5000,
    b"[" * 5000 + b"]" * 5000,
]
SCRAPS = [
    *VALUES,
    *rb'" \ \u / ~ ~0 ~1 : @ ? # & = % %00 %ff %2F [ ] { } , . .. - xn--'.split(),
    *(b"\0", b"\n", b"\r", b" ", b"\xff", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"a" * 300),
    *(letter.encode() for letter in "\u0663\u00b2\u2100\u2028\U0001f600"),
]
TOKEN = re.compile(rb'"[^"]*"|\w+|\{[^{}]*\}')
STATE = b'{"a":{"b":[1,{"c~/":2}],"d":"x"},"list":[[0],1,{"e":null}],"n":1}'


def mutate(data, chance):
    for _ in range(chance.choice((1, 1, 1, 2, 4))):
        start = chance.randint(0, len(data))
        end = start + chance.choice((0, 0, 1, 3, 20))
        if chance.random() < 0.5 and (token := TOKEN.search(data, start)):
            (start, end), new = token.span(), chance.choice(VALUES)
        else:
            new = chance.choice((b"", data[start:end] * 2, *chance.sample(SCRAPS, 3)))
        data = data[:start] + new + data[end:]
    return data


def text(data):
    """As Python reads arguments and the environment."""
    return data.decode(errors="surrogateescape")


def cursor(data):
    position = parse_position(text(data), "after")
    assert parse_position(str(position), "after") == position


def pointer(data):
    Document.parse(STATE).pick(text(data))


def patch(data):
    before = Document.parse(STATE)
    try:
        after = apply_patch(before, parse_patch(data))
    except (LookupError, TypeError, ValueError, RecursionError):
        # The journal calls these damage; the patch of an import is covered by `import_lines`.
        raise sk.InvalidInput("the patch does not apply") from None
    finally:
        assert before.json() == STATE
    assert after.size == len(after.json())


@cache
def an_export():
    driver = MemoryDriver()
    with open_on(lambda: driver, kv.define("fuzz.kv"), instance="a") as store:
        store.dispatch(kv.Set("a", [1, {"b": 2}]), key="first")
        store.dispatch(kv.Set("b", store.put_payload(b"bytes").locator))
        store.consumer("reader")
    address = Address("fuzz.kv", "a")
    with driver.reader() as reader:
        return b"".join(transfer.export(reader, address, reader.head(address)))


def import_lines(data):
    driver = MemoryDriver()
    with closing(Engine(driver, "url")) as engine:
        try:
            copies = transfer.import_lines(engine, data.splitlines(), instance="a")
        except sk.StateError:
            assert not driver.instances
            raise
    assert [copy.revision for copy in copies] == [2]


@cache
def a_ledger():
    return ledger.define("fuzz.ledger")


def ledger_lines(data):
    with open_on(cache(MemoryDriver), a_ledger(), instance="a") as store:
        log = ledger.Ledger(store)
        log.import_lines(data)
        assert log.import_lines(log.export().encode()).added == 0


@cache
def a_filled_kv():
    driver = MemoryDriver()
    store = open_on(lambda: driver, kv.define("fuzz.kv"), instance="a")
    store.dispatch_all([kv.Set("a", [1, {"b": 2}]), kv.Set("a", [{"b": 2}]), kv.Set("c~/", 1)])
    return store


def path_history(data):
    a_filled_kv().changes(path=text(data))


def query_arguments(data):
    a_filled_kv()._handle.backend().query("items", data, None)


def secret(data):
    """Whatever the text is, what is left is JSON and does not hold it."""
    values = Redactor(Secret(wanted := text(data), "[removed]"))
    stored = json.dumps({wanted: [f"<{wanted}>", json.dumps(wanted)]}).encode()
    [(key, [plain, _])] = json.loads(bytes(values.json(stored, ""))).items()
    assert (key, plain) == ("[removed]", "<[removed]>")


def worker_url(data):
    Transport(text(data)).close()


LINE = b'{"id":"01ARZ3NDEKTSV4RRFFQ69G5FA%d","ts":"2026-01-31T09:30:00Z","stage":"build",%s}\n'
PARSERS = {
    "cursor": (cursor, [b"12-9f86d081884c7d65", b"7"]),
    "pointer": (pointer, [b"/a/b/1/c~0~1", b"/list/0/0"]),
    "patch": (
        patch,
        [
            b'[{"op":"add","path":"/list/0/-","value":{}},{"op":"remove","path":"/list/1"}]',
            b'[{"op":"replace","path":"/a/b/1/c~0~1","value":3},{"op":"remove","path":"/a/d"}]',
        ],
    ),
    "path": (path_history, [b"/entries/a/value/1/b", b"/entries/c~0~1"]),
    "query": (query_arguments, [b'{"prefix":"a","limit":5}']),
    "secret": (secret, [b"ghp_9fQ2xLm7", b'key="a/b~c\\d"\r\nsecond line']),
    "import": (import_lines, [an_export()]),
    "ledger": (
        ledger_lines,
        [
            LINE % (1, b'"kind":"gate-report","by":"runner","payload":{"ok":true,"exitCode":0}')
            + LINE % (2, b'"item":"a","kind":"blocked","by":"human","payload":{"reason":"no"}')
        ],
    ),
    "hook": (
        read_call,
        [
            b'{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/p","turn_id":"t",'
            rb'"transcript_path":"/t","tool_name":"Bash","tool_input":{"command":"\ud83d\\u"}}',
            b'{"hook_event_name":"beforeMCPExecution","conversation_id":"c","cursor_version":"1",'
            rb'"workspace_roots":["/p"],"tool_name":"t","tool_input":"{\"a\":1}"}',
        ],
    ),
    "postgres": (
        lambda data: postgres_url.parse(text(data)),
        [b"postgresql://me:pw@localhost:5432/db?schema=s&stall_timeout=3&sslmode=disable"],
    ),
    "redis": (
        lambda data: redis_url.Url(text(data)),
        [b"rediss://me:pw@localhost:6379/1?prefix=p&timeout=2&durable=true&ssl_ca_certs=/ca"],
    ),
    "sqlite": (lambda data: path_of(text(data)), [b"sqlite:///a%20b/state.db"]),
    "worker": (worker_url, [b"http://localhost:7457/under", b"unix:///run/worker.sock"]),
}


def fuzz(name, rounds, seed=0, before_each=lambda: None):
    """How many inputs were accepted and refused, and an input for each untyped error."""
    parse, samples = PARSERS[name]
    chance, counts, faults = random.Random(seed), Counter(), {}
    for sample in samples:
        parse(sample)
    for _ in range(rounds):
        data = mutate(chance.choice(samples), chance)
        before_each()
        try:
            parse(data)
            counts["accepted"] += 1
        except sk.StateError as error:
            counts[error.code] += 1
        except Exception as error:
            faults.setdefault(type(error).__name__, (str(error)[:200], data[:400]))
    return counts, faults


def main(rounds=20_000, seed=0):
    """An input that takes over 20 seconds ends the run, with a traceback."""
    failed = False
    for name in PARSERS:
        counts, faults = fuzz(
            name, rounds, seed, lambda: faulthandler.dump_traceback_later(20, exit=True)
        )
        print(name, dict(counts), *faults.items(), flush=True)
        failed |= bool(faults)
    return failed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
