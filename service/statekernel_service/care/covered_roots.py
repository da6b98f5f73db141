"""Which state roots hold the data folders and the outboxes that go with a store."""

import os
from collections.abc import Iterable

from statekernel.locations import DATABASE, every_root, find_root
from statekernel_client.outbox.folder import Folder
from statekernel_service.care import data_archive
from statekernel_service.care.places import Place


def root_for(place: Place, name: str) -> str:
    """Of a state or an app. A store that a URL names may hold those of many apps."""
    return place.root if place.root and not place.is_named_store else find_root(name).path


def covered(place: Place, app: str | None, states: Iterable[str]) -> list[str]:
    roots = {root_for(place, state) for state in states}
    if not place.is_named_store or app is not None or find_root("").rule != "app":
        roots.add(root_for(place, app or ""))
    return sorted(roots)


def left_out(place: Place, app: str | None, roots: list[str]) -> list[str]:
    """Other roots that have something to lose, and that may go with this store."""
    if not place.is_named_store:
        return []
    others = {root.path for root in every_root(app) if not os.path.exists(root.database)}
    if place.database and os.path.basename(place.database) == DATABASE:
        others.add(os.path.dirname(place.database))
    ours = set(map(os.path.realpath, roots))
    return sorted(
        root
        for root in others
        if os.path.realpath(root) not in ours
        and (data_archive.has_data(root) or Folder(root).slots())
    )
