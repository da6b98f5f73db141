"""A durable state kernel: write typed events and a reducer, and use them from many processes."""

from statekernel.imports import CollectorPaused

with CollectorPaused():
    from importlib import import_module
    from typing import TYPE_CHECKING

    from statekernel.core.budgets import Budgets
    from statekernel.core.context import Context
    from statekernel.core.definition import Definition, Lifetime, define_state
    from statekernel.core.document.log import Log
    from statekernel.core.document.table import Table
    from statekernel.core.events import EffectOutcome, Event
    from statekernel.core.journal.changes import Change, Page
    from statekernel.core.retention import Retention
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
    from statekernel.paths.workspace import workspace_id
    from statekernel.results import Answer, Receipt, Snapshot, to_json
    from statekernel.scope import request_scope
    from statekernel.store import Store, open

if TYPE_CHECKING:
    from statekernel.async_store import AsyncStore, open_async
    from statekernel.consumer import Consumer
    from statekernel.core.find.indexes import Between, Index, TextIndex
    from statekernel.core.journal.payload_ref import PayloadRef
    from statekernel.core.journal.reports import (
        ConsumerStatus,
        Info,
        Migrated,
        Pruned,
        Redacted,
        Verified,
    )
    from statekernel.core.work.actions import Claim
    from statekernel.core.work.pending import Pending, PendingEffect, PendingTimer
    from statekernel.listing import Instance, instances, instances_async
    from statekernel.prepared import Prepared
    from statekernel.runner import EffectHandler, effect_handler, run_effects
    from statekernel.work import Work
else:
    # Imported on first use, which most hooks never reach.
    _LAZY = {
        "AsyncStore": "async_store",
        "open_async": "async_store",
        "Between": "core.find.indexes",
        "Index": "core.find.indexes",
        "TextIndex": "core.find.indexes",
        "Claim": "core.work.actions",
        "Consumer": "consumer",
        "ConsumerStatus": "core.journal.reports",
        "Info": "core.journal.reports",
        "Migrated": "core.journal.reports",
        "Pruned": "core.journal.reports",
        "Redacted": "core.journal.reports",
        "Verified": "core.journal.reports",
        "Instance": "listing",
        "instances": "listing",
        "instances_async": "listing",
        "PayloadRef": "core.journal.payload_ref",
        "Pending": "core.work.pending",
        "PendingEffect": "core.work.pending",
        "PendingTimer": "core.work.pending",
        "Work": "work",
        "Prepared": "prepared",
        "EffectHandler": "runner",
        "effect_handler": "runner",
        "run_effects": "runner",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


__version__ = "0.1.0"

__all__ = [
    "Answer",
    "AsyncStore",
    "Between",
    "BudgetExceeded",
    "Budgets",
    "Change",
    "Claim",
    "Consumer",
    "ConsumerStatus",
    "Context",
    "Corrupt",
    "CursorInvalid",
    "DeadlineExceeded",
    "Definition",
    "EffectHandler",
    "EffectOutcome",
    "Event",
    "Forbidden",
    "IdempotencyConflict",
    "Index",
    "Info",
    "Instance",
    "InvalidDefinition",
    "InvalidEvent",
    "InvalidInput",
    "InvalidState",
    "LeaseLost",
    "Lifetime",
    "LifetimeMismatch",
    "Log",
    "Migrated",
    "MigrationFailure",
    "MigrationMissing",
    "NotFound",
    "OutcomeUnknown",
    "Page",
    "PayloadRef",
    "Pending",
    "PendingEffect",
    "PendingTimer",
    "Prepared",
    "Pruned",
    "Receipt",
    "Redacted",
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
    "TextIndex",
    "Unauthorized",
    "Unavailable",
    "UnknownState",
    "Verified",
    "VersionMismatch",
    "Work",
    "define_state",
    "effect_handler",
    "instances",
    "instances_async",
    "open",
    "open_async",
    "request_scope",
    "run_effects",
    "to_json",
    "workspace_id",
]
