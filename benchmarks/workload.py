"""The data that every contender gets, as plain values.

The state is a counter, the last event and some 100-byte records. An event is 200 bytes of JSON, and
sets the first two. In the shape `table` it also changes a record, and in `log` it appends one.
A timed new process imports this module, so it stays light.
"""

import os
from binascii import b2a_base64

KB, MB = 1000, 1_000_000
RECORD_TEXT = 70


def noise(length):
    return b2a_base64(os.urandom(length)).decode()[:length]


def events(count):
    return [
        {"number": 100_000 + int.from_bytes(os.urandom(2)) * 13, "tool": "Edit", "text": noise(159)}
        for _ in range(count)
    ]


def record_name(number):
    return f"r{number:06d}"


def records(shape, size, record=dict):
    made = [record(count=0, text=noise(RECORD_TEXT)) for _ in range(size // 100)]
    return made if shape == "log" else {record_name(n): each for n, each in enumerate(made)}


def touch(shape, records, event):
    """What an event does to records that are plain dicts."""
    if shape == "table":
        records[record_name(event["number"] % len(records))]["count"] += 1
    elif shape == "log":
        records.append({"count": 0, "text": event["text"][:RECORD_TEXT]})


def check(what, found, expected):
    if found != expected:
        raise RuntimeError(f"{what}: found {found!r}, expected {expected!r}")
