"""A write in one round trip: a transaction that locks, compares and appends, or does nothing.

Its number is never learnt, so a lost reply is settled by sending it again and reading the journal.
Once the head has moved, no copy that is still on its way can be stored.
"""

from typing import Any

from statekernel.core.journal.records import Append
from statekernel.drivers.postgres import locks
from statekernel.drivers.postgres.failures import Lost, Refused
from statekernel.drivers.postgres.pool import Pool
from statekernel.drivers.postgres.reader import PostgresReader
from statekernel.drivers.postgres.turn import lone_row, settle


def try_append(pool: Pool, sql: Any, append: Append, *, must_sync: bool) -> bool:
    if (row := lone_row(append)) is None or (connection := pool.take_live()) is None:
        return False
    parameters = *row, locks.store_key(pool.settings.schema), int(must_sync)
    steps = locks.BEFORE_TRY_APPEND, (sql.TRY_APPEND, parameters)
    try:
        return bool(connection.trip(steps)[1][0][0])
    except Refused:
        return False  # A turn will meet the same refusal, and report it.
    except Lost:
        pass
    finally:
        pool.give(connection)

    def ask(patience: float) -> bool | None:
        return pool.ask(*steps, patience=patience)[0][0] or _find_in_journal(pool, sql, append)

    return settle(pool, ask)


def _find_in_journal(pool: Pool, sql: Any, append: Append) -> bool | None:
    """Whether it is stored. None if it may yet be, or if the commits cannot tell any more."""
    address, was, [commit] = append.address, append.expected, append.commits
    assert was is not None
    with PostgresReader(pool, sql) as reader:
        found = reader.commits(address, was.revision, commit.revision)
        if commit in found:
            return True
        is_overtaken = found and found[0].digest == was.digest and reader.head(address) != was
        keys = [each.key for each in append.keys]
        # Another commit in its place may be this one, redacted. Only a key tells them apart.
        may_be_ours = len(found) > 1 and not keys
        if (is_overtaken and not may_be_ours) or reader.keys(address, keys):
            return False
    return None
