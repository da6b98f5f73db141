"""Stores to damage, ways to damage them, and the commands as a user runs them."""

import json
from contextlib import closing

import apsw
import typer
from typer.testing import CliRunner

from drivers.notes import Add, opened, sql
from statekernel.core.names import Address
from statekernel.drivers.sql import stream_of
from statekernel.drivers.sqlite.driver import TURNS_BEFORE_TAIL
from statekernel_service.cli.commands import admin

A = stream_of(Address("acme.notes", "a"))

_app = typer.Typer()
for command in (
    admin.backup,
    admin.restore,
    admin.doctor,
    admin.repair,
    admin.purge,
    admin.upgrade,
):
    _app.command()(command)


def invoke(*arguments):
    return CliRunner().invoke(_app, list(map(str, arguments)), catch_exceptions=False)


def cli(*arguments, exits=0):
    result = invoke(*arguments, "--json")
    assert result.exit_code == exits, result.output
    return json.loads(result.stdout)


def text(number):
    return f"{number}:" + "".join(str(number * n * 7919 % 10007) for n in range(60))


def texts(count):
    return [text(number) for number in range(1, count + 1)]


def fill(count=60, instance="a", *, per_store=TURNS_BEFORE_TAIL):
    """Gives each revision's cursor. Sixty commits are enough for snapshots in the middle.

    By default no store writes long enough to use the tail, so each commit has a row of its own.
    """
    with opened(instance) as store:
        cursors = [store.read().cursor]
    while len(cursors) <= count:
        with opened(instance) as store:
            for n in range(len(cursors), min(len(cursors) + per_store, count + 1)):
                cursors.append(store.dispatch(Add(text(n)), key=f"k{n}").cursor)
    return cursors


def leave_in_the_tail(root, first, last):
    """Write these revisions, and leave the file as a busy writer that was killed would."""
    with opened() as store:
        for _ in range(TURNS_BEFORE_TAIL):
            store.dispatch(Add(text(1)), key="k1")
        cursors = [store.dispatch(Add(text(n)), key=f"k{n}").cursor for n in range(first, last + 1)]
        sql(root, "PRAGMA wal_checkpoint(TRUNCATE)")
        with closing(apsw.Connection(str(root / "state.db"))) as connection:
            image = connection.serialize("main")
    (root / "state.db").write_bytes(image)
    assert sql(root, "SELECT count(*) FROM sk_tail") == [(len(cursors) + 1,)]
    return cursors


def snapshots(root):
    return [
        n for (n,) in sql(root, f"SELECT revision FROM sk_snapshots WHERE stream={A} ORDER BY 1")
    ]


def garble(root, table, revision, column="body"):
    where = f"WHERE stream = {A} AND revision = {revision}"
    [(value,)] = sql(root, f"SELECT {column} FROM {table} {where}")
    middle = len(value) // 2
    garbled = value[:middle] + bytes([value[middle] ^ 0x55]) + value[middle + 1 :]
    sql(root, f"UPDATE {table} SET {column} = ? {where}", (garbled,))


def delete(root, table, revision):
    sql(root, f"DELETE FROM {table} WHERE stream = {A} AND revision = {revision}")


def pages(root, table):
    with closing(apsw.Connection(str(root / "state.db"))) as connection:
        query = "SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf'"
        return [page for (page,) in connection.execute(query, (table,))]


def zero_page(root, page):
    [(size,)] = sql(root, "PRAGMA page_size")
    with open(root / "state.db", "r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))


def contents(root):
    return {path.name: path.read_bytes() for path in root.iterdir()}
