"""Tool names that every host accepts: letters, digits, `_` and `-`, at most 64, each unique."""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, NamedTuple

_LONGEST, _DIGITS = 64, 8
_ends_in_digest = re.compile(f"-[0-9a-f]{{{_DIGITS}}}$").search


class Action(NamedTuple):
    """What a tool does."""

    state: str
    kind: Literal["read", "changes", "event"]
    event: str = ""


def by_name(actions: Iterable[Action]) -> dict[str, Action]:
    """Two that would share a name both lose it, so that no name passes from one to the other."""
    plain = {action: _plain(action) for action in actions}
    uses = Counter(plain.values())
    return {
        name if uses[name] == 1 and _stands_alone(name) else _marked(name, action): action
        for action, name in plain.items()
    }


def _plain(action: Action) -> str:
    return re.sub("[^A-Za-z0-9_-]", "_", f"{action.state}_{action.event or action.kind}")


def _stands_alone(name: str) -> bool:
    return len(name) <= _LONGEST and not _ends_in_digest(name)


def _marked(name: str, action: Action) -> str:
    digest = sha256("/".join(action).encode()).hexdigest()[:_DIGITS]
    # The end is kept, as the event's name says more than the state's.
    return f"{name[-(_LONGEST - _DIGITS - 1) :].lstrip('_-')}-{digest}"
