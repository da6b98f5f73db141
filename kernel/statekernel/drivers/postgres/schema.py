"""The shared tables and statements as Postgres's text, and those that take a group's rows at once.

The tables are made once and whole however many open them at once, and used only in our format.
"""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from sqlalchemy.dialects.postgresql.base import PGDialect
from sqlalchemy.schema import CreateIndex, CreateTable

from statekernel.drivers.postgres import locks
from statekernel.drivers.postgres.connection import Step
from statekernel.drivers.postgres.pool import Pool
from statekernel.drivers.tables import STATEMENTS, Table
from statekernel.errors import Corrupt, VersionMismatch

_DIALECT = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

_HEADS = """
SELECT stream, revision, digest, oldest, body, due FROM {schema}.sk_heads WHERE stream = ANY($1)
"""
# The limit keeps the planner to one look in the index for each key.
_GROUP_KEYS = """
SELECT found.* FROM unnest($1, $2) AS wanted (stream, key), LATERAL (
    SELECT stream, key, revision, used_at, body FROM {schema}.sk_keys
    WHERE stream = wanted.stream AND key = wanted.key LIMIT 1) AS found
"""
# At most $4 commits, and none that starts past $5 bytes. Measuring a body does not fetch it.
_PAGE = """
SELECT revision, digest, body FROM (
    SELECT *, sum(octet_length(body)) OVER (ORDER BY revision {order} ROWS UNBOUNDED PRECEDING)
        - octet_length(body) AS start
    FROM ({commits} LIMIT $4) AS page) AS measured
WHERE start <= $5 ORDER BY revision {order}
"""
# A stale head must be an error, or the COMMIT that travels behind it would go through.
_ADD_HEADS = """
WITH added AS (
    INSERT INTO {schema}.sk_heads (stream, revision, digest, oldest, body, due, state, instance)
    SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING 1)
SELECT 1 / (count(*) = cardinality($1))::int FROM added
"""
_MOVE_HEADS = """
WITH moved AS (
    UPDATE {schema}.sk_heads AS head SET revision = next.revision, digest = next.digest,
        oldest = next.oldest, body = next.body, due = next.due
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
        AS next (stream, revision, digest, oldest, body, due, was, was_body)
    WHERE head.stream = ANY($1) AND head.stream = next.stream
        AND head.digest = next.was AND head.body = next.was_body
    RETURNING 1)
SELECT 1 / (count(*) = cardinality($1))::int FROM moved
"""
# One commit, and a key unless $13 is null. The first 8 parameters are those of MOVE_HEAD.
_APPEND = """
WITH moved AS ({move_head} RETURNING 1),
    committed AS (INSERT INTO {schema}.sk_commits (stream, revision, digest, body)
        SELECT $6, $9, $10, $11 FROM moved),
    keyed AS (INSERT INTO {schema}.sk_keys (stream, key, revision, used_at, body)
        SELECT $6, $12, $13, $14, $15 FROM moved WHERE $13 IS NOT NULL)
SELECT {result} FROM moved
"""
# It takes the locks of a turn. $16 is the store's, and $17 says whether the server must sync.
_IF_FREE = """
AND NOT EXISTS (SELECT FROM {schema}.sk_keys WHERE stream = $6 AND key = $12 AND $13 IS NOT NULL)
AND (SELECT CASE WHEN ($17 = 0 OR current_setting('fsync') = 'on')
    AND pg_try_advisory_xact_lock_shared($16) THEN pg_try_advisory_xact_lock($6 # $16) END)
"""
FORMAT = 1

# The catalog's tables, as its caches may not yet know what the last holder of the lock made.
_SURVEY = """
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::name),
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::name AND tablename = 'sk_format')
"""


def _text(statement: Any, schema: str) -> str:
    options = {"schema_translate_map": {None: schema}, "render_schema_translate": True}
    return str(statement.compile(dialect=_DIALECT, **options))


def _add_rows(name: str, schema: str) -> str:
    columns = Table.metadata.tables[name].columns.keys()
    arrays = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
    return f"INSERT INTO {schema}.{name} ({', '.join(columns)}) SELECT * FROM unnest({arrays})"


@lru_cache(maxsize=64)
def statements_in(schema: str) -> SimpleNamespace:
    """Each names its schema, as a search path would be session state."""
    shared = {name: _text(statement, schema) for name, statement in STATEMENTS.items()}
    quoted, move_head = f'"{schema}"', shared["MOVE_HEAD"]
    move_if_free = move_head + _IF_FREE.format(schema=quoted)
    return SimpleNamespace(
        **shared,
        HEADS=_HEADS.format(schema=quoted),
        HEAD_AND_KEY=f"SELECT * FROM ({shared['HEAD']}) h LEFT JOIN ({shared['KEY']}) k ON true",
        APPEND=_APPEND.format(schema=quoted, move_head=move_head, result="1 / count(*)"),
        TRY_APPEND=_APPEND.format(schema=quoted, move_head=move_if_free, result="count(*) = 1"),
        GROUP_KEYS=_GROUP_KEYS.format(schema=quoted),
        PAGE=_PAGE.format(commits=shared["COMMITS"], order="ASC"),
        PAGE_REVERSED=_PAGE.format(commits=shared["COMMITS_REVERSED"], order="DESC"),
        ADD_HEADS=_ADD_HEADS.format(schema=quoted),
        MOVE_HEADS=_MOVE_HEADS.format(schema=quoted),
        ADD_COMMITS=_add_rows("sk_commits", quoted),
        ADD_SNAPSHOTS=_add_rows("sk_snapshots", quoted),
        ADD_KEYS=_add_rows("sk_keys", quoted),
        ADD_PARTS=_add_rows("sk_parts", quoted),
    )


def table_definitions(schema: str) -> list[str]:
    tables = Table.metadata.sorted_tables
    indexes = [CreateIndex(index) for table in tables for index in table.indexes]
    return [_text(each, schema) for each in (*map(CreateTable, tables), *indexes)]


def ensure(pool: Pool) -> None:
    schema, location = pool.settings.schema, pool.settings.location
    if not pool.ask((_SURVEY, (schema,)))[0][1]:
        _create(pool)
    found = pool.ask((f'SELECT format FROM "{schema}".sk_format', ()))
    if len(found) != 1:
        raise Corrupt(f"{location} is damaged: sk_format has {len(found)} rows, and needs one")
    if found[0][0] != FORMAT:
        raise VersionMismatch(
            f"{location} has storage format {found[0][0]}, and this statekernel reads format "
            f"{FORMAT}; upgrade statekernel"
        )


def _create(pool: Pool) -> None:
    settings, schema = pool.settings, pool.settings.schema
    steps: list[Step] = [locks.BEGIN, locks.wait_to_create(settings), (_SURVEY, (schema,))]
    connection, results = pool.begin(steps)
    try:
        has_schema, has_tables = results[-1][0]
        if has_tables:
            return
        # Even with IF NOT EXISTS, creating a schema takes a right that a role may well lack.
        texts = [] if has_schema else [f'CREATE SCHEMA "{schema}"']
        texts += table_definitions(schema)
        texts.append(f'CREATE TABLE "{schema}".sk_format AS SELECT {FORMAT} AS format')
        connection.trip([(text, ()) for text in (*texts, "COMMIT")])
    finally:
        pool.give(connection)
