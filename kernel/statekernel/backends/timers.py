"""Firing due timers before a read, so that with no worker an agent is not shown what expired."""

from operator import attrgetter

from statekernel import clock
from statekernel.backends.local import LocalBackend
from statekernel.errors import StateError


def fire_due_timers(backend: LocalBackend, seconds: float) -> bool:
    """False if it failed: a read goes on where a write cannot, such as on a full disk."""
    try:
        with backend.engine.driver.reader() as reader:
            head, now = reader.head(backend.address), clock.now()
        if head is None or head.due is None or head.due > now:
            return True
        first_due = backend.use_revision(None, attrgetter("work_queue")).kinds()
        if any(due <= now and not is_claimed for (is_claimed, _), due in first_due.items()):
            from statekernel.core.work.actions import FireTimers  # Most hooks never need it.

            backend.write(FireTimers().write(clock.Deadline(seconds), None))
    except StateError:
        return False
    return True
