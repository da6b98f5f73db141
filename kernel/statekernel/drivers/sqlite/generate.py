"""Prints `generated.py`: the statements as text, so that a hook need not import SQLAlchemy."""

from typing import Any

from sqlalchemy import (
    LargeBinary,
    MetaData,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable
from sqlmodel import Field, SQLModel

from statekernel.drivers.tables import STATEMENTS, Table, commits, heads, keys, snapshots


class _SqliteTable(SQLModel):
    metadata = MetaData()


class _Tail(_SqliteTable, table=True):
    __tablename__ = "sk_tail"

    position: int = Field(primary_key=True)
    checksum: int
    body: bytes = Field(sa_type=LargeBinary)


def _own_statements() -> dict[str, Any]:
    """Those that SQLite has beside the shared ones, or in their place."""
    tail, later = _SqliteTable.metadata.tables["sk_tail"], commits.alias("later")
    of: Any = bindparam("of")
    last: Any = bindparam("last")
    # The row that holds the last commit wanted may go on beyond it.
    end = select(func.min(later.c.revision)).where(later.c.stream == of, later.c.revision >= last)
    rows = select(commits.c.revision, commits.c.digest, commits.c.body).where(
        commits.c.stream == of,
        commits.c.revision.between(bindparam("first"), func.coalesce(end.scalar_subquery(), last)),
    )
    head = ("revision", "digest", "oldest", "body", "due")

    def end_at(position: Any) -> dict[str, Any]:
        return {
            "position": position,
            "checksum": literal_column("0"),
            "body": literal_column("x''"),
        }

    return {
        "COMMITS": rows.order_by(commits.c.revision),
        "COMMITS_REVERSED": rows.order_by(commits.c.revision.desc()),
        "REPLACE_COMMIT": insert(commits).prefix_with("OR REPLACE"),
        "REPLACE_SNAPSHOT": insert(snapshots).prefix_with("OR REPLACE"),
        "REPLACE_KEY": insert(keys).prefix_with("OR REPLACE"),
        "MOVE_HEAD": update(heads)
        .values({name: bindparam(name) for name in head})
        .where(heads.c.stream == of),
        "CREATE_TAIL": CreateTable(tail),
        "TAIL": select(tail).where(tail.c.position >= bindparam("first")).order_by(tail.c.position),
        "START_TAIL": insert(tail).values(end_at(literal_column("1"))),
        "ADD_TO_TAIL": insert(tail)
        .prefix_with("OR REPLACE")
        .values(
            [
                {name: bindparam(name) for name in ("position", "checksum", "body")},
                end_at(bindparam("end")),
            ]
        ),
        "EMPTY_TAIL": delete(tail),
    }


def render() -> str:
    dialect = sqlite.dialect()
    lines = ['"""Written by `make generate` from tables.py and generate.py. Do not edit."""', ""]
    lines.append("SCHEMA = (")
    for table in Table.metadata.sorted_tables:
        lines.append(f"    {_quoted(CreateTable(table).compile(dialect=dialect))},")
        lines += [f"    {_quoted(CreateIndex(i).compile(dialect=dialect))}," for i in table.indexes]
    lines.append(")")
    for name, statement in (STATEMENTS | _own_statements()).items():
        compiled = statement.compile(dialect=dialect)
        parameters = ", ".join(getattr(compiled, "positiontup", ()))
        lines += ["", f"# ({parameters})", f"{name} = {_quoted(compiled)}"]
    return "\n".join(lines) + "\n"


def _quoted(sql: object) -> str:
    text = " ".join(str(sql).split())
    return repr(text) if '"' in text else f'"{text}"'


if __name__ == "__main__":
    print(render(), end="")
