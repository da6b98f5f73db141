"""Pages of the commits that touched a path, found through each instance's path index.

Only a call that asks builds the index or catches it up. It says which revisions to read and no
more: their commits come from the journal. It is used only at a revision whose digest the journal
has, and is otherwise built again.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import msgspec

from statekernel.core.document.diff import Op
from statekernel.core.document.patch import parse_patch
from statekernel.core.journal import journal
from statekernel.core.journal.changes import Page, PageQuery
from statekernel.core.journal.records import CommitRecord, HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, Reader
from statekernel.engine import history
from statekernel.engine.derived_files import DerivedFiles
from statekernel.errors import InvalidInput, Unavailable
from statekernel.read_model.database import Contents, Unusable
from statekernel.read_model.path_index import PathIndex

_BUILT_PER_SECOND = 5000  # commits, on a slow machine
_BYTES_PER_COMMIT = 100


class PathIndexes(DerivedFiles[PathIndex]):
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver, PathIndex, "-paths.db")

    def page(self, address: Address, query: PageQuery, commits: int) -> Page | None:
        """`commits` is about how many the instance has. None if it has been deleted."""

        def through(index: PathIndex | None, *, builds: bool) -> list[Page | None]:
            if index is None:
                return []
            found = self.use(address, index, partial(self._answer, index, address, query, builds))
            return found[0] if found else []

        if found := through(self.take(address), builds=False):
            return found[0]
        as_file = self.can_store(address, commits * _BYTES_PER_COMMIT)
        wait = 1 + commits / _BUILT_PER_SECOND
        with suppress(Unusable, OSError), self.sole_builder(address, wait):
            found = through(self.take(address), builds=True)
            found = found or through(self.create(address, as_file=as_file), builds=True)
        if not found:  # The disk has failed, or another builder has stalled.
            index = self.create(address, as_file=False)
            found = through(index, builds=True)
        if not found:
            raise Unavailable(f"the history of {address} could not be indexed; try again")
        return found[0]

    def _answer(
        self, index: PathIndex, address: Address, query: PageQuery, builds: bool
    ) -> list[Page | None]:
        """Nothing if the index lacks more than one step, unless it `builds`."""
        to_write = False
        while True:
            # The index is opened first, so it is past the journal's head only in another history.
            contents = index.begin(to_write=to_write)
            with self._driver.reader() as reader:
                if (head := history.read_head(reader, address)) is None:
                    self.remove(address)
                    return [None]
                if contents and not _is_of(reader, address, head, contents):
                    raise index.damage()
                if to_write:
                    contents = _step(index, reader, address, head, contents)
                page = None
                if contents and contents.revision == head.revision:
                    page = history.page_among(reader, address, head, query, index.revisions)
            if to_write and contents:
                index.commit(contents)
            if page is not None:
                return [page]
            if not builds and (to_write or contents is None):
                return []
            to_write = True


def _is_of(reader: Reader, address: Address, head: HeadRecord, contents: Contents) -> bool:
    """One that starts earlier than the journal may hold what was pruned."""
    if contents.oldest != head.oldest or contents.revision > head.revision:
        return False
    return contents.digest == head.digest or history.has_digest(
        reader, address, contents.revision, contents.digest
    )


def _step(
    index: PathIndex, reader: Reader, address: Address, head: HeadRecord, contents: Contents | None
) -> Contents:
    """Take in the oldest revision if there is none, and one chunk of the commits that follow."""
    if contents is None:
        oldest = history.load(reader, address, head.oldest)
        index.start(oldest.document.json())
        contents = Contents(oldest.number, oldest.digest, head.oldest)
    chunks = history.commit_chunks(reader, address, contents.revision + 1, head.revision)
    if not (records := next(chunks, None)):
        return contents
    last = records[-1]
    try:
        index.add(_patches(address, contents, records))
    except (InvalidInput, LookupError, TypeError, ValueError, msgspec.DecodeError):
        fault = f"a patch up to commit {last.revision} does not apply"
        raise journal.damaged(address, fault) from None
    return Contents(last.revision, last.digest, head.oldest)


def _patches(
    address: Address, before: Contents, records: list[CommitRecord]
) -> Iterator[tuple[int, list[Op]]]:
    for record, commit in journal.read_commits(address, before.revision, before.digest, records):
        yield record.revision, parse_patch(commit.patch)
