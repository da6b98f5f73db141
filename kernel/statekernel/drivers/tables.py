"""The tables of every SQL driver. A hook never imports this; see `sqlite/generate.py`.

`stream` is a 64-bit hash of an instance's names. It keeps rows small, and lets an instance's
commits be found, and the loss reported, if its head row is gone.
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
    text,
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
