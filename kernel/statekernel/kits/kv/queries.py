"""The queries of a kv, to pass to `store.query`.

`entry(key)` gives an `Entry`. `items(prefix, after, limit)` gives a page of sorted pairs of key and
value, starting after the key `after`.
"""

from itertools import islice
from typing import Annotated, Any

from msgspec import Meta

from statekernel.kits.kv.schema import Entry, Key, State


def entry(state: State, key: Key) -> Entry:
    """One key's value and revision. If the key is absent, `live` is false."""
    return state.entries.get(key) or Entry()


def items(
    state: State,
    prefix: str = "",
    after: Annotated[str, Meta(description="The last key of the page before.")] = "",
    limit: Annotated[int, Meta(ge=1, le=2**53)] | None = 100,
) -> list[tuple[str, Any]]:
    """The keys that start with `prefix`, sorted, as pairs of key and value."""
    keys = sorted(key for key in state.entries if key.startswith(prefix) and key > after)
    live = ((key, held.value) for key in keys if (held := state.entries[key]).live)
    return list(islice(live, limit))
