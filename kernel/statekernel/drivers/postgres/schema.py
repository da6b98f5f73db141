"""The tables: made once and whole however many open them at once, and used only in our format."""

from statekernel.drivers.postgres import locks
from statekernel.drivers.postgres.connection import Step
from statekernel.drivers.postgres.pool import Pool
from statekernel.drivers.postgres.statements import table_definitions
from statekernel.errors import Corrupt, VersionMismatch

FORMAT = 1

# The catalog's tables, as its caches may not yet know what the last holder of the lock made.
_SURVEY = """
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::name),
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $1::name AND tablename = 'sk_format')
"""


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
