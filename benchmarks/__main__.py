"""Embedded dispatch against a bare SQLite insert, with 1 KB of state and with 1 MB in a Table."""

import itertools
import statistics
import tempfile
import time
import uuid

import apsw
import msgspec

import statekernel as sk
from benchmarks import workload

ROUNDS, CALLS = 9, 1500


def bare_insert(folder):
    connection = apsw.Connection(f"{folder}/bare.db")
    connection.execute("PRAGMA journal_mode=wal; PRAGMA synchronous=full").fetchall()
    connection.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, body BLOB)")
    insert = "INSERT INTO events (body) VALUES (?)"
    return lambda n: connection.execute(insert, (msgspec.json.encode(workload.event(n)),))


def dispatch(folder, schema, size):
    url = f"sqlite://{folder}/{schema.__name__}{size}.db"
    store = sk.open(workload.define(schema, size), url=url, instance="bench")
    return lambda n: store.dispatch(workload.event(n), key=str(uuid.uuid4()))


def main():
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            "bare SQLite insert": bare_insert(folder),
            "dispatch, 1 KB": dispatch(folder, workload.Small, 1000),
            "dispatch, 1 KB in a Table": dispatch(folder, workload.Large, 1000),
            "dispatch, 1 MB in a Table": dispatch(folder, workload.Large, 1_000_000),
        }
        rates = {name: [] for name in contenders}
        numbers = itertools.count()
        for _ in range(ROUNDS):
            for name, call in contenders.items():
                started = time.perf_counter()
                for number in itertools.islice(numbers, CALLS):
                    call(number)
                rates[name].append(CALLS / (time.perf_counter() - started))
    limit = statistics.median(rates["bare SQLite insert"])
    for name, samples in rates.items():
        median = statistics.median(samples)
        spread = f"{min(samples):,.0f} to {max(samples):,.0f}"
        print(f"{name:28} {median:8,.0f}/s ({spread})  {median / limit:.0%} of the bare insert")


main()
