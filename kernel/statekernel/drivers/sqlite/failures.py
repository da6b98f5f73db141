"""SQLite's and the system's errors, translated once."""

from collections.abc import Iterator
from contextlib import contextmanager

import apsw
import msgspec

from statekernel.errors import Corrupt, OutcomeUnknown, StateError, Unavailable

FAILURES = (apsw.Error, OSError, UnicodeDecodeError, msgspec.ValidationError)

_DAMAGE = (
    apsw.CorruptError,
    apsw.NotADBError,
    apsw.SQLError,  # Our statements are fixed, so the schema is not what we wrote.
    apsw.ConstraintError,  # A row is there that the head says is not.
    UnicodeDecodeError,
    msgspec.ValidationError,
)


def translate(error: BaseException, path: str) -> StateError:
    if isinstance(error, _DAMAGE):
        # Only the kind: SQLite's own message can quote the damaged bytes.
        return damaged_file(path, f"reading it gave {type(error).__name__}")
    if getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_SHORT_READ:
        return damaged_file(path, "it has been cut short")
    if isinstance(error, apsw.FullError):
        return Unavailable(f"the disk that holds {path} is full; nothing was committed")
    reason = error.strerror if isinstance(error, OSError) else error
    return Unavailable(f"cannot use {path}: {reason}. Check its permissions and its disk")


@contextmanager
def translated(path: str) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise translate(error, path) from None


def translate_commit(error: BaseException, path: str) -> StateError:
    # After any other I/O error, the commit may be in the log and come back at the next recovery.
    failed_write = getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_WRITE
    if isinstance(error, apsw.IOError) and not failed_write:
        return OutcomeUnknown(f"syncing {path} failed: {error}")
    return translate(error, path)


def damaged_file(path: str, what: str) -> Corrupt:
    advice = "Nothing was changed; `statekernel doctor` says more"
    return Corrupt(f"{path} is damaged: {what}. {advice}", file_fault=what)
