"""A redaction through a worker. This machine's outbox is done here, if the worker cannot see it."""

from collections.abc import Callable

from statekernel.backends.redacting import added, after_the_history, before_any_change
from statekernel.core.journal.reports import Redacted
from statekernel.core.redaction.secret import Secret
from statekernel.core.redaction.values import Redactor
from statekernel.outbox.redaction import StagedRedaction


def with_own_outbox(
    ask_worker: Callable[[], Redacted], staged: StagedRedaction, secret: Secret, dry_run: bool
) -> Redacted:
    with before_any_change():
        unreached = staged.run(planned := Redactor(secret), dry_run=True)
    report = ask_worker()
    if dry_run:
        return added(report, planned, unreached)
    with after_the_history():
        unreached = staged.run(values := Redactor(secret), dry_run=False)
        if values.counts["staged"] < planned.counts["staged"]:  # One was sent in between.
            ask_worker()
    return added(report, values, unreached)
