"""Every failure is a `StateError` whose `code` is the same in Python and over HTTP.

Messages hold names, paths, counts and revisions, never state or payload values. The one exception
is `Rejected`, which the author writes and only the caller receives.
"""

from typing import Any, ClassVar


class StateError(Exception):
    """The base class of every statekernel error."""

    code: ClassVar[str] = "unavailable"
    """The class's name in the form `revision-conflict`. It is the same over HTTP."""
    status: ClassVar[int] = 503
    """The HTTP status that a worker answers with."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.__dict__.update(details)

    @property
    def message(self) -> str:
        return str(self.args[0]) if self.args else self.code

    @property
    def details(self) -> dict[str, Any]:
        """The attributes that this kind of error adds, such as `head`, by name."""
        declared = BY_CODE[self.code].__annotations__
        return {name: value for name, value in vars(self).items() if name in declared}


class InvalidInput(StateError):
    """A name, cursor, key, URL or request body is malformed."""

    code, status = "invalid-input", 400


class Unauthorized(StateError):
    """The worker got no token, or one that it does not know."""

    code, status = "unauthorized", 401


class Forbidden(StateError):
    """The caller's role, Host or Origin may not do this."""

    code, status = "forbidden", 403


class UnknownState(StateError):
    """No such state or instance is served or stored."""

    code, status = "unknown-state", 404


class NotFound(StateError):
    """There is no such payload, consumer, effect, timer or file."""

    code, status = "not-found", 404


class RevisionUnknown(StateError):
    """The revision does not exist yet. `head` is the newest one."""

    code, status = "revision-unknown", 404
    head: int


class RevisionConflict(StateError):
    """`expected_revision` is not the head. `head` and `cursor` say what the head is.

    A reducer can raise it too. Then `key` names the entry that has changed.
    """

    code, status = "revision-conflict", 409
    head: int | None = None
    cursor: str | None = None
    key: str | None = None


class IdempotencyConflict(StateError):
    """The key was first used for a different write."""

    code, status = "idempotency-conflict", 409
    key: str


class LeaseLost(StateError):
    """The effect was claimed again, finished or discarded since you claimed it."""

    code, status = "lease-lost", 409


class CursorInvalid(StateError):
    """The cursor belongs to another history, such as one from before a restore or a delete."""

    code, status = "cursor-invalid", 409


class VersionMismatch(StateError):
    """The definition's version is not the one that the data or the worker has."""

    code, status = "version-mismatch", 409


class MigrationMissing(StateError):
    """The stored value at `path` does not fit the schema, and no migration converts it."""

    code, status = "migration-missing", 409
    path: str = "$"


class LifetimeMismatch(StateError):
    """The storage cannot give the definition's lifetime."""

    code, status = "lifetime-mismatch", 409


class RevisionPruned(StateError):
    """Retention has removed the revision. `oldest` is the oldest one that is kept."""

    code, status = "revision-pruned", 410
    oldest: int


class BudgetExceeded(StateError):
    """An input or the state is too large. `budget` names the field of `Budgets`."""

    code, status = "budget-exceeded", 413
    budget: str | None = None
    limit: int | None = None


class InvalidEvent(StateError):
    """The event is unknown, or its value at `path` does not fit its type."""

    code, status = "invalid-event", 422
    path: str = "$"


class Rejected(StateError):
    """Raise it in a reducer to refuse an event, or in a query to refuse its arguments.

    The caller gets the message, and `data` in its JSON form.
    """

    code, status = "rejected", 422
    data: Any = None

    def __init__(self, message: str, data: Any = None) -> None:
        super().__init__(message, data=data)

    def __repr__(self) -> str:
        return "Rejected(...)"


class ReducerFailure(StateError):
    """The reducer or a query raised. In the process that ran it, `__context__` is the exception."""

    code, status = "reducer-failure", 500


class InvalidState(StateError):
    """The reducer or a query gave a value that cannot be stored unchanged. `path` locates it."""

    code, status = "invalid-state", 500
    path: str


class MigrationFailure(StateError):
    """A migration raised, or its result does not fit the schema."""

    code, status = "migration-failure", 500


class Corrupt(StateError):
    """Stored data is damaged. Nothing was guessed or repaired."""

    code, status = "corrupt", 500


class Unavailable(StateError):
    """The storage or the worker cannot be used now. Nothing was committed."""

    code, status = "unavailable", 503


class DeadlineExceeded(StateError):
    """The call ran out of time. Nothing was committed."""

    code, status = "deadline-exceeded", 504


class OutcomeUnknown(StateError):
    """The write may or may not be committed. Send it again with `key` to find out."""

    code, status = "outcome-unknown", 504
    key: str | None = None


class Staged(StateError):
    """The write had no answer in time. It is in the outbox, and will be sent with `key`."""

    code, status = "staged", 503
    key: str


class InvalidDefinition(StateError):
    """`define_state` got a type or an option that it cannot use."""

    code, status = "invalid-definition", 500


class StoreClosed(StateError):
    """The store was closed, or its request scope has ended."""

    code, status = "store-closed", 503


BY_CODE: dict[str, type[StateError]] = {kind.code: kind for kind in StateError.__subclasses__()}


def outcome_unknown(reason: str, key: str | None) -> OutcomeUnknown:
    advice = "send it again with the same key" if key else "read the state before sending it again"
    return OutcomeUnknown(f"{reason}. The write may or may not be committed; {advice}", key=key)


def origin_of(error: BaseException) -> str:
    """An exception's type, file and line. Its message is left out, as that may quote values."""
    place = ""
    frame = error.__traceback__
    while frame is not None:
        module = frame.tb_frame.f_globals.get("__name__", "")
        # The author's last line says more than the line of `Table` that raised a KeyError.
        if not place or not module.startswith(("statekernel.core", "collections.abc")):
            place = f" at {frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}"
        frame = frame.tb_next
    return type(error).__name__ + place
