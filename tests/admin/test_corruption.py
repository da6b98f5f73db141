"""Random damage gives the right value or `corrupt`, and what repair keeps of it is right too.

DAMAGE_ROUNDS sets how many damaged files are tried, from 200 up.
"""

import os
import random
from collections import Counter
from contextlib import closing, suppress

import apsw
import msgspec

import statekernel as sk
from admin.damaging import fill, leave_in_the_tail, texts
from drivers.notes import items, opened
from statekernel.core.names import Address
from statekernel.drivers.sqlite.recovery.inspection import tables_of
from statekernel_service.admin import repair as mending

ROUNDS, REPAIR_EVERY = int(os.environ.get("DAMAGE_ROUNDS", "200")), 10


def _damage_row(path, chance):
    with closing(apsw.Connection(str(path))) as connection, suppress(apsw.ConstraintError):
        connection.pragma("synchronous", "off")
        table = chance.choice([*tables_of(2), "sk_tail"])
        columns = connection.execute(f"PRAGMA table_info({table})").fetchall()
        if not (rows := connection.execute(f"SELECT * FROM {table}").fetchall()):
            return
        row = chance.choice(rows)
        where = " AND ".join(f'"{column[1]}" = ?' for column in columns)
        index = chance.randrange(len(columns))
        value = row[index]
        if isinstance(value, bytes) and value:
            at = chance.randrange(len(value))
            flipped = value[:at] + bytes([value[at] ^ 1 << chance.randrange(8)]) + value[at + 1 :]
            changes = [flipped, flipped, value[:at], 7]
        else:
            changes = [value + 1, value - 1, -1, "x"] if isinstance(value, int) else ["x", b"\xff"]
        if chance.random() < 0.15:
            connection.execute(f"DELETE FROM {table} WHERE {where}", row)
        else:
            update = f'UPDATE {table} SET "{columns[index][1]}" = ? WHERE {where}'
            with suppress(apsw.MismatchError):
                connection.execute(update, (chance.choice(changes), *row))


def _damage_bytes(path, chance):
    data = bytearray(path.read_bytes())
    at, page = chance.randrange(len(data)), chance.randrange(len(data) // 4096) * 4096
    match chance.randrange(6):
        case 0:
            data[page : page + 4096] = bytes(4096)
        case 1:
            del data[at:]
        case 2:  # Among a page's header and cell pointers.
            data[page + chance.randrange(120 if page == 0 else 40)] ^= 1 << chance.randrange(8)
        case 3:
            data[at : at + 32] = chance.randbytes(32)
        case _:
            data[at] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def _read(store, revision=None):
    snapshot = store.read(revision=revision)
    return snapshot.cursor, snapshot.json


READS = {
    "head": _read,
    "old": lambda store: _read(store, 7),
    "recent": lambda store: _read(store, 50),
    "changes": lambda store: store.changes().changes,
    "newest": lambda store: store.changes(newest_first=True, limit=5).changes,
    # A snapshot in the middle can go without harm, and is then rightly not counted.
    "verify": lambda store: msgspec.structs.replace(store.verify(), snapshots=0),
}


def _answer(read):
    try:
        with opened() as store:
            return read(store)
    except sk.Corrupt:
        return sk.Corrupt


def test_random_damage_never_gives_a_wrong_value(state_root):
    # Rows of one commit, rows of several, and the tail.
    cursors, _ = fill(50, per_store=50), fill(5, "b")
    cursors += leave_in_the_tail(state_root, 51, 60)
    path, counts = state_root / "state.db", Counter()
    whole, right = path.read_bytes(), {name: _answer(read) for name, read in READS.items()}
    for seed in range(ROUNDS):
        chance, harm = random.Random(seed), (_damage_row, _damage_bytes)[seed % 2]
        for stale in state_root.glob("state.db*"):
            stale.unlink()
        path.write_bytes(whole)
        while path.read_bytes() == whole:
            harm(path, chance)
        answers = {name: _answer(read) for name, read in READS.items()}
        for name, answer in answers.items():
            assert answer is sk.Corrupt or answer == right[name], (seed, name)
            counts[harm.__name__, "corrupt" if answer is sk.Corrupt else "right"] += 1
        if sk.Corrupt in answers.values():
            assert answers["verify"] is sk.Corrupt, seed
        if seed // 2 % REPAIR_EVERY == 0:
            _check_repair(path, cursors, seed)
    print(dict(counts))
    assert len(counts) == 4
    assert min(counts.values()) > ROUNDS // 5


def _check_repair(path, cursors, seed):
    hints = [Address("acme.notes", "a")]
    done = mending.repair_sqlite(str(path), hints, lambda plan: True, drop_nameless=True)
    assert not mending.repair_sqlite(str(path), hints, lambda plan: False).faults, seed
    kept = {repair.instance: repair.kept for repair in done.repairs}
    with opened() as store:
        head = store.read()
        assert (head.cursor, items(store)) == (cursors[head.revision], texts(head.revision)), seed
    if not done.torn_tables or ("a" in kept and "sk_tail" not in done.torn_tables):
        assert head.revision == (kept.get("a", (0, 60)) or (0, 0))[1], seed
