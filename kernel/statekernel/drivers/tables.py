"""The tables and statements of every SQL driver. Columns are selected in their record's order.

A hook never imports this; see `sqlite/generate.py`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Text,
    UniqueConstraint,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    text,
    tuple_,
    update,
)
from sqlmodel import Field, SQLModel

_INT64: Any = BigInteger().with_variant(Integer, "sqlite")
_NAME: Any = Text().with_variant(Text(collation="C"), "postgresql")
_HAS_WORK = text("due IS NOT NULL")


class Table(SQLModel):
    metadata = MetaData()  # Our own, so that an application's `create_all` never makes these.


class Head(Table, table=True):
    __tablename__ = "sk_heads"
    __table_args__ = (
        UniqueConstraint("state", "instance"),
        Index("sk_due", "due", sqlite_where=_HAS_WORK, postgresql_where=_HAS_WORK),
    )

    stream: int = Field(primary_key=True, sa_type=_INT64, sa_column_kwargs={"autoincrement": False})
    state: str = Field(sa_type=_NAME)
    instance: str = Field(sa_type=_NAME)
    revision: int = Field(sa_type=_INT64)
    digest: bytes = Field(sa_type=LargeBinary)
    oldest: int = Field(sa_type=_INT64)
    body: bytes = Field(sa_type=LargeBinary)
    due: int | None = Field(sa_type=_INT64)


class Commit(Table, table=True):
    __tablename__ = "sk_commits"

    stream: int = Field(primary_key=True, sa_type=_INT64)
    revision: int = Field(primary_key=True, sa_type=_INT64)
    digest: bytes = Field(sa_type=LargeBinary)
    body: bytes = Field(sa_type=LargeBinary)


class Snapshot(Table, table=True):
    __tablename__ = "sk_snapshots"

    stream: int = Field(primary_key=True, sa_type=_INT64)
    revision: int = Field(primary_key=True, sa_type=_INT64)
    body: bytes = Field(sa_type=LargeBinary)


class Key(Table, table=True):
    __tablename__ = "sk_keys"
    __table_args__ = {"sqlite_with_rowid": False}  # Small rows: the index can be the table.

    stream: int = Field(primary_key=True, sa_type=_INT64)
    key: bytes = Field(primary_key=True, sa_type=LargeBinary)
    revision: int = Field(sa_type=_INT64)
    used_at: int = Field(sa_type=_INT64)
    body: bytes = Field(sa_type=LargeBinary)


class Part(Table, table=True):
    __tablename__ = "sk_parts"

    stream: int = Field(primary_key=True, sa_type=_INT64)
    name: bytes = Field(primary_key=True, sa_type=LargeBinary)
    body: bytes = Field(sa_type=LargeBinary)


heads, commits, snapshots, keys, parts = (
    Table.metadata.tables[f"sk_{name}"]
    for name in ("heads", "commits", "snapshots", "keys", "parts")
)


def _of(table: Any) -> Any:
    return table.c.stream == bindparam("of")


def _first(statement: Any, count: Any) -> Any:
    # A literal offset, as SQLite's dialect would otherwise add a parameter of its own.
    return statement.limit(count).offset(literal_column("0"))


_head = (heads.c.revision, heads.c.digest, heads.c.oldest, heads.c.body, heads.c.due)
_named = _of(parts), parts.c.name.between(bindparam("first"), bindparam("last"))
_commits = select(commits.c.revision, commits.c.digest, commits.c.body).where(
    _of(commits), commits.c.revision.between(bindparam("first"), bindparam("last"))
)
_keys = select(keys.c.key, keys.c.revision, keys.c.used_at, keys.c.body).where(_of(keys))
_some_keys = _first(
    select(keys.c.key, keys.c.revision).where(_of(keys)), bindparam("among")
).subquery("some_keys")

STATEMENTS: dict[str, Any] = {
    "HEAD": select(*_head).where(_of(heads)),
    "INSTANCES": _first(
        select(heads.c.state, heads.c.instance, *_head)
        .where(tuple_(heads.c.state, heads.c.instance) > tuple_(bindparam("s"), bindparam("i")))
        .order_by(heads.c.state, heads.c.instance),
        bindparam("count"),
    ),
    "DUE": select(heads.c.state, heads.c.instance, *_head).where(heads.c.due <= bindparam("until")),
    "SNAPSHOT": _first(
        select(snapshots.c.revision, snapshots.c.body)
        .where(_of(snapshots), snapshots.c.revision <= bindparam("last"))
        .order_by(snapshots.c.revision.desc()),
        literal_column("1"),
    ),
    "COMMITS": _commits.order_by(commits.c.revision),
    "COMMITS_REVERSED": _commits.order_by(commits.c.revision.desc()),
    "KEY": _keys.where(keys.c.key == bindparam("wanted")),
    "KEYS": _first(
        _keys.where(keys.c.key > bindparam("after")).order_by(keys.c.key), bindparam("count")
    ),
    "COUNT_KEYS": select(func.count()).select_from(_some_keys),
    "OLDEST_KEYS": _first(
        select(_some_keys.c.revision, _some_keys.c.key).order_by(_some_keys.c.revision),
        bindparam("count"),
    ),
    "KEYS_PAST_AGE": _first(
        select(keys.c.key).where(_of(keys), keys.c.used_at < bindparam("before")),
        bindparam("count"),
    ),
    "PARTS": _first(
        select(parts.c.name, parts.c.body).where(*_named).order_by(parts.c.name), bindparam("count")
    ),
    "ADD_HEAD": insert(heads),
    "MOVE_HEAD": update(heads)
    .values({column: bindparam(column.name) for column in _head})
    # The body's checksum covers the other columns.
    .where(_of(heads), heads.c.digest == bindparam("was"), heads.c.body == bindparam("was_body")),
    "ADD_COMMIT": insert(commits),
    "ADD_SNAPSHOT": insert(snapshots),
    "ADD_KEY": insert(keys),
    "ADD_PART": insert(parts),
    "TRIM_COMMITS": delete(commits).where(_of(commits), commits.c.revision < bindparam("oldest")),
    "TRIM_SNAPSHOTS": delete(snapshots).where(
        _of(snapshots), snapshots.c.revision < bindparam("oldest")
    ),
    "FORGET_KEY": delete(keys).where(_of(keys), keys.c.key == bindparam("wanted")),
    "FORGET_PARTS": delete(parts).where(*_named),
    "DROP_HEAD": delete(heads).where(_of(heads)),
    "DROP_COMMITS": delete(commits).where(_of(commits)),
    "DROP_SNAPSHOTS": delete(snapshots).where(_of(snapshots)),
    "DROP_KEYS": delete(keys).where(_of(keys)),
    "DROP_PARTS": delete(parts).where(_of(parts)),
}
