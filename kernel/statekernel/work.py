"""`store.work`: an instance's effects and timers, for runners and for their owner."""

from contextlib import suppress
from typing import Any, Generic, TypeVar

from statekernel.backends.requests import work_write
from statekernel.clock import Deadline
from statekernel.core.codec.codec import codec_for, dump_untyped
from statekernel.core.codec.errors import CodecError
from statekernel.core.cursor import parse_position
from statekernel.core.journal.changes import PageQuery
from statekernel.core.work import actions
from statekernel.core.work.actions import DEFAULT_LEASE, Claim
from statekernel.core.work.pending import Pending
from statekernel.errors import CursorInvalid, InvalidInput, RevisionPruned
from statekernel.handle import Handle, off_loop
from statekernel.results import Receipt

S = TypeVar("S")

_LONGEST_ERROR = 10_000
_LOOK_AGAIN = 0.1  # A backoff, a lease or a timer comes due without any commit to announce it.


def _lease_of(claim: object) -> dict[str, str]:
    if not isinstance(claim, Claim):
        raise InvalidInput(
            f"this takes a Claim, not {type(claim).__name__}; claim() gives None if nothing is due"
        )
    return {"id": claim.id, "lease": claim.lease}


class Work(Generic[S]):
    """What `Store.work` returns. Use it to inspect pending work, or to write your own runner.

    A call that changes an effect or a timer makes a commit, and so a new revision.
    """

    def __init__(self, handle: Handle[S, Any]) -> None:
        self._handle = handle

    def pending(self, *, limit: int = 100) -> Pending:
        """List the effects and timers that have not ended, earliest first."""
        return self._handle.backend().pending(limit)

    def claim(
        self,
        *names: str,
        lease_seconds: float = DEFAULT_LEASE,
        wait: float = 0,
        timeout: float | None = None,
        by: str | None = None,
    ) -> Claim | None:
        """Start an attempt at the effect that has been due longest. `names` limits which effects.

        No other runner gets the effect for `lease_seconds`. If none is due within `wait` seconds,
        it returns `None` and commits nothing. `timeout` limits each try, as for a dispatch.
        """
        waiting, wanted = Deadline(wait), list(names) or None
        while True:
            receipt = self._act(
                actions.ClaimEffect, by, timeout, names=wanted, lease_seconds=lease_seconds
            )
            if not receipt.skipped:
                return receipt.reply_as(Claim)
            if not waiting.remaining():
                return None
            query = PageQuery(parse_position(receipt.cursor, "cursor"), limit=1)
            # The instance may be deleted, restored or pruned meanwhile, and is then asked again.
            with suppress(CursorInvalid, RevisionPruned):
                self._handle.backend().changes(query, min(waiting.remaining(), _LOOK_AGAIN))

    def extend(
        self, claim: Claim, lease_seconds: float = DEFAULT_LEASE, *, by: str | None = None
    ) -> None:
        """Make the lease end `lease_seconds` from now. Raises `LeaseLost` if it was lost."""
        self._act(actions.ExtendLease, by, **_lease_of(claim), lease_seconds=lease_seconds)

    def resolve(self, claim: Claim, result: object = None, *, by: str | None = None) -> Receipt[S]:
        """End the effect in success. The reducer gets an `EffectOutcome` with this result.

        Sending the same result again returns the first receipt. Another result raises
        `IdempotencyConflict`. Raises `LeaseLost` if the lease was lost.
        """
        return self._act(actions.ResolveEffect, by, **_lease_of(claim), result=result)

    def fail(
        self, claim: Claim, error: str, *, retry: bool = True, by: str | None = None
    ) -> Receipt[S]:
        """End the attempt in failure, so that the effect is tried again.

        With `retry=False`, or after the last attempt, the effect itself fails.
        """
        outcome = {
            "error": str(error)[:_LONGEST_ERROR].encode(errors="replace").decode(),
            "retry": retry,
        }
        return self._act(actions.ResolveEffect, by, **_lease_of(claim), **outcome)

    def fire_timers(self) -> None:
        """Commit the timers that are due. Any other write also does this first."""
        self._act(actions.FireTimers, None)

    def release(self, *, by: str | None = None) -> int:
        """Let `held` and `failed` work run. Returns how many effects and timers that was."""
        return self._act(actions.ReleaseWork, by).reply_as(int)

    def discard(self, id: str, *, by: str | None = None) -> None:
        """Remove an effect or a timer without telling the reducer."""
        self._act(actions.DiscardWork, by, id=id)

    def _act(
        self,
        kind: type[actions.Action],
        by: str | None,
        timeout: float | None = None,
        /,
        **arguments: object,
    ) -> Receipt[S]:
        handle = self._handle
        try:
            action = codec_for(kind).decode(dump_untyped(arguments, any_zone=True))
        except CodecError as mismatch:
            raise InvalidInput(f"cannot {kind.verb} with these arguments: {mismatch}") from None
        except RecursionError:
            raise handle.definition.budgets.too_deep("the result") from None
        write = work_write(handle.definition.budgets, action, None, timeout, handle.label(by))
        return handle.receipts(handle.backend().write(write))[0]


class AsyncWork(Generic[S]):
    """Each call is documented on `Work`."""

    def __init__(self, work: Work[S]) -> None:
        self._work = work

    async def pending(self, *, limit: int = 100) -> Pending:
        return await off_loop(self._work.pending, limit=limit)

    async def claim(
        self,
        *names: str,
        lease_seconds: float = DEFAULT_LEASE,
        wait: float = 0,
        timeout: float | None = None,
        by: str | None = None,
    ) -> Claim | None:
        # In slices, so that no thread goes on claiming for a task that was cancelled.
        waiting = Deadline(wait)
        while True:
            options = {
                "lease_seconds": lease_seconds,
                "wait": min(waiting.remaining(), _LOOK_AGAIN),
                "timeout": timeout,
            }
            claim = await off_loop(self._work.claim, *names, **options, by=by)
            if claim or not waiting.remaining():
                return claim

    async def extend(
        self, claim: Claim, lease_seconds: float = DEFAULT_LEASE, *, by: str | None = None
    ) -> None:
        await off_loop(self._work.extend, claim, lease_seconds, by=by)

    async def resolve(
        self, claim: Claim, result: object = None, *, by: str | None = None
    ) -> Receipt[S]:
        return await off_loop(self._work.resolve, claim, result, by=by)

    async def fail(
        self, claim: Claim, error: str, *, retry: bool = True, by: str | None = None
    ) -> Receipt[S]:
        return await off_loop(self._work.fail, claim, error, retry=retry, by=by)

    async def fire_timers(self) -> None:
        await off_loop(self._work.fire_timers)

    async def release(self, *, by: str | None = None) -> int:
        return await off_loop(self._work.release, by=by)

    async def discard(self, id: str, *, by: str | None = None) -> None:
        await off_loop(self._work.discard, id, by=by)
