"""A durable state kernel: write typed events and a reducer, and use them from many processes."""

from statekernel.async_store import AsyncStore, open_async
from statekernel.backend import Info
from statekernel.core.budgets import Budgets
from statekernel.core.changes import Change, Page
from statekernel.core.context import Context
from statekernel.core.definition import Definition, define_state
from statekernel.core.reports import Migrated, Pruned, Verified
from statekernel.core.retention import Retention
from statekernel.core.views import Log, Table
from statekernel.errors import (
    BudgetExceeded,
    Corrupt,
    CursorInvalid,
    DeadlineExceeded,
    Forbidden,
    IdempotencyConflict,
    InvalidDefinition,
    InvalidEvent,
    InvalidInput,
    InvalidState,
    LeaseLost,
    LifetimeMismatch,
    MigrationFailure,
    MigrationMissing,
    NotFound,
    OutcomeUnknown,
    ReducerFailure,
    Rejected,
    RevisionConflict,
    RevisionPruned,
    RevisionUnknown,
    Staged,
    StateError,
    StoreClosed,
    Unauthorized,
    Unavailable,
    UnknownState,
    VersionMismatch,
)
from statekernel.handle import Event
from statekernel.results import Receipt, Snapshot, to_json
from statekernel.scope import request_scope
from statekernel.store import Store, open
from statekernel.workspace import workspace_id

__version__ = "0.1.0"

__all__ = [
    "AsyncStore",
    "BudgetExceeded",
    "Budgets",
    "Change",
    "Context",
    "Corrupt",
    "CursorInvalid",
    "DeadlineExceeded",
    "Definition",
    "Event",
    "Forbidden",
    "IdempotencyConflict",
    "Info",
    "InvalidDefinition",
    "InvalidEvent",
    "InvalidInput",
    "InvalidState",
    "LeaseLost",
    "LifetimeMismatch",
    "Log",
    "Migrated",
    "MigrationFailure",
    "MigrationMissing",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "Pruned",
    "Receipt",
    "ReducerFailure",
    "Rejected",
    "Retention",
    "RevisionConflict",
    "RevisionPruned",
    "RevisionUnknown",
    "Snapshot",
    "Staged",
    "StateError",
    "Store",
    "StoreClosed",
    "Table",
    "Unauthorized",
    "Unavailable",
    "UnknownState",
    "Verified",
    "VersionMismatch",
    "define_state",
    "open",
    "open_async",
    "request_scope",
    "to_json",
    "workspace_id",
]
