"""A mailbox's query: `notice(id, now)` gives one notice. `now` is a time with its zone."""

from statekernel.kits.notices import boxes
from statekernel.kits.notices.schema import Id, Mail, Notice
from statekernel.kits.settings import Now


def notice(mail: Mail, id: Id, now: Now) -> Notice | None:
    """One notice with its status, or null if it is not kept. It uses no attempt."""
    return boxes.find(mail, id, now)
