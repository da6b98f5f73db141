"""A turn is a transaction with advisory locks, which Postgres grants in order of arrival.

Every turn shares the store's lock, and one with no addresses has it alone. Locks that are waited
for are taken in one order, the store's first, so turns cannot deadlock.
"""

from collections.abc import Iterable
from functools import lru_cache

from statekernel.core.names import Address
from statekernel.drivers.postgres.connection import INT8, WRITABLE, Step, array
from statekernel.drivers.postgres.url import Settings
from statekernel.drivers.sql import stream_of

_MOST_MILLISECONDS = 2**31 - 1
# The server's lock table is of a fixed size, so a turn at more than this takes the whole store.
_MOST_LOCKS = 1000

# At any stricter level, a turn's reads would be of the moment before its wait.
BEGIN: Step = "BEGIN ISOLATION LEVEL READ COMMITTED", ()
# A plan is kept while the tables grow, so it must not be one that only suits them small.
PLANNING = """
set_config('enable_seqscan', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)
"""
_SETTINGS = f"""
CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END, {PLANNING}
"""
# Behind a lock on a table, the write is left to a turn, which knows its deadline.
BEFORE_TRY_APPEND: Step = f"SELECT set_config('lock_timeout', '50', true), {_SETTINGS}", ()
# Each statement that opens a turn gives its transaction's number, whether the server syncs, and
# last the streams that it did not get. $1 is the stall timeout, and $2 a key to share.
_OPEN = f"""
SELECT CASE WHEN {WRITABLE} THEN pg_current_xact_id()::text END, current_setting('fsync') = 'on',
    set_config('idle_in_transaction_session_timeout', $1, true), {_SETTINGS}
"""
# `lock_timeout` is for each lock, so each is given what is left of $4 milliseconds.
_TIME_LEFT = """set_config('lock_timeout', greatest(1, $4 - 1000 * date_part('epoch',
    clock_timestamp() - statement_timestamp()))::int::text, true)"""
_NO_LIMIT = "set_config('lock_timeout', '0', true)"
_WAIT = f"""{_OPEN}, (SELECT count(*) FROM unnest($3) AS key WHERE CASE
    WHEN {_TIME_LEFT} IS NULL THEN false
    ELSE CASE key WHEN $2 THEN pg_advisory_xact_lock_shared(key)
        ELSE pg_advisory_xact_lock(key) END IS NULL END), {_NO_LIMIT}, NULL
"""
_WAIT_ONE = f"""{_OPEN}, CASE
    WHEN CASE WHEN pg_try_advisory_xact_lock_shared($2) THEN pg_try_advisory_xact_lock($3) END
        THEN NULL
    WHEN {_TIME_LEFT} IS NULL OR pg_advisory_xact_lock_shared($2) IS NULL THEN NULL
    WHEN {_TIME_LEFT} IS NULL OR pg_advisory_xact_lock($3) IS NULL THEN NULL
    ELSE nullif({_NO_LIMIT}, '0') END
"""
_TRY = f"""{_OPEN}, (SELECT string_agg(stream::text, ' ') FROM unnest($3) AS stream WHERE NOT CASE
    WHEN pg_try_advisory_xact_lock_shared($2) THEN pg_try_advisory_xact_lock(stream # $2)
    ELSE false END)
"""
# The server's own timeout sees only a client that fell silent between two trips.
_EVICT = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = current_user AND state = 'active'
    AND wait_event IN ('ClientRead', 'ClientWrite')
    AND state_change < clock_timestamp() - $2 * interval '1 millisecond'
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted
        AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1)
"""


@lru_cache(maxsize=64)
def store_key(schema: str) -> int:
    """Advisory locks belong to the database, so each schema's are told apart by this."""
    return stream_of(Address("", schema))


def _milliseconds(seconds: float) -> int:
    return int(min(seconds * 1000, _MOST_MILLISECONDS))


def _opening(statement: str, settings: Settings, *parameters: object) -> Step:
    return statement, (str(_milliseconds(settings.stall_timeout)), *parameters)


def wait_for(settings: Settings, addresses: Iterable[Address], timeout: float) -> Step:
    store, limit = store_key(settings.schema), _milliseconds(timeout)
    keys = sorted({stream_of(address) ^ store for address in addresses})
    if len(keys) == 1:
        return _opening(_WAIT_ONE, settings, store, keys[0], limit)
    if not 0 < len(keys) <= _MOST_LOCKS:
        return _opening(_WAIT, settings, ~store, array(INT8, [store]), limit)
    return _opening(_WAIT, settings, store, array(INT8, [store, *keys]), limit)


def wait_to_create(settings: Settings) -> Step:
    """Not the store's own lock, or a late opener would wait behind the first writers."""
    store, limit = store_key(settings.schema), _milliseconds(settings.stall_timeout)
    return _opening(_WAIT, settings, store, array(INT8, [~store]), limit)


def try_for(settings: Settings, addresses: Iterable[Address]) -> Step:
    """It leaves the instances that others hold or wait for."""
    streams = array(INT8, list(map(stream_of, addresses)))
    return _opening(_TRY, settings, store_key(settings.schema), streams)


def evict_stalled(settings: Settings) -> Step:
    """End our role's turns in this store whose clients froze in the middle of a trip."""
    return _EVICT, (store_key(settings.schema), _milliseconds(settings.stall_timeout))
