"""An engine's read models: when a call uses one, and keeping them current.

The journal stays the only truth. A read model is used only at a revision whose digest the journal
has, and takes in only commits that the journal has synced. If it is missing, far behind, damaged or
from another history, the call loads the journal, and the read model is built after the call.

A call uses one read transaction. Pages and entries have checksums, and on a failure the call is
made again from the journal. Snapshots, exports and `verify` never read a read model. A writer that
has the state in memory leaves it alone, and the next reader catches it up.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

from statekernel.core.definition import Definition
from statekernel.core.journal import journal
from statekernel.core.journal.journal import Revision
from statekernel.core.journal.records import HeadRecord
from statekernel.core.names import Address
from statekernel.drivers.base import Driver, Reader
from statekernel.engine import history
from statekernel.engine.derived_files import MOST_OPEN, DerivedFiles
from statekernel.engine.head_cache import HeadCache
from statekernel.errors import Corrupt
from statekernel.read_model import writing
from statekernel.read_model.database import Contents, Unusable
from statekernel.read_model.model import ReadModel

if TYPE_CHECKING:
    from statekernel.core.document.entries import LargeField

_NEAR_COMMITS, _NEAR_BYTES = 1000, 2 << 20  # As much as a call takes in before it goes on.
_BYTES_PER_USE = 10_000  # Loading this much costs about what a read model adds to a write.


def _fields(definition: Definition[Any, Any]) -> dict[str, "LargeField"]:
    return {field.name: field for field in definition.state_codec.large}


class ReadModels(DerivedFiles[ReadModel]):
    def __init__(self, driver: Driver, heads: HeadCache) -> None:
        super().__init__(driver, ReadModel, ".db")
        self._heads = heads
        self._writes: dict[Address, int] = {}

    def for_write(
        self, turn: Reader, address: Address, definition: Definition[Any, Any], head: HeadRecord
    ) -> tuple[ReadModel, Revision] | None:
        history.check_nothing_beyond(turn, address, head.revision)
        found = self.open(turn, address, definition, head)
        if found is not None and found[1].digest != head.digest:
            self.release(address, found[0])
            return None
        return found

    def confirm(self, address: Address, revision: Revision) -> bool:
        """Another process may have taken the read model past the head that the caller saw."""
        with self._driver.reader() as reader:
            return history.has_digest(reader, address, revision.number, revision.digest)

    def prefers_memory(self, address: Address, size: int, is_loaded: bool) -> bool:
        """Whether so many writes have used no index that loading the state would have paid."""
        if is_loaded and address not in self._writes:
            return True
        if len(self._writes) > 100 * MOST_OPEN:
            self._writes.clear()
        writes = self._writes[address] = self._writes.get(address, 0) + 1
        return writes > size // _BYTES_PER_USE and (is_loaded or self._heads.has_room(size))

    def prefer_model(self, address: Address) -> None:
        """A reducer has used an index, or has looped over entries for want of one."""
        self._writes[address] = 0

    def is_current(self, address: Address, definition: Definition[Any, Any]) -> bool:
        """Whether it needs no build, once it has taken in the few commits that it may lack."""
        with self._driver.reader() as reader:
            head = history.read_head(reader, address)
            found = head and self.open(reader, address, definition, head)
        if not found:
            return False
        whole = not found[0].lacks_index(definition.state_codec.large)
        self.release(address, found[0])
        return whole and self.confirm(address, found[1])

    def build(self, address: Address, definition: Definition[Any, Any], *, as_file: bool) -> None:
        """Go on from what there is, if that is this history and quicker than starting again."""
        fields, model, oldest = _fields(definition), self.take(address), None
        try:
            with self._driver.reader() as reader:
                if (head := history.read_head(reader, address)) is None:
                    return
                oldest = head.oldest
                contents = model and model.begin()
                is_kept = contents and self._can_go_on(reader, address, head, contents)
                start = None
                if not (contents and is_kept):
                    start = self._heads.at(reader, address, head).revision
                elif not contents.is_whole:
                    start = history.load(reader, address, contents.revision)
            if model is None or not is_kept:
                if model is not None:
                    model.failed = True
                    self.release(address, model)
                model = None
                model = self.create(address, as_file=as_file)
            if start is not None:
                # A removal from now on finds the file. An earlier one did not.
                if not self.confirm(address, start):
                    raise model.damage()
                model.build(start, head.oldest, fields)
            self._finish(model, address, fields, head.revision)
        except Unusable:
            pass
        finally:
            if model is not None:
                self.release(address, model)
        with self._driver.reader() as reader:
            now = history.read_head(reader, address)
        if now is None or now.oldest != oldest:  # Deleted or pruned meanwhile.
            self.remove(address)

    def open(
        self, reader: Reader, address: Address, definition: Definition[Any, Any], head: HeadRecord
    ) -> tuple[ReadModel, Revision] | None:
        """At `head` or later. A later one is good only once `confirm` has agreed."""
        if (model := self.take(address)) is None:
            return None
        found = None
        try:
            contents = model.begin()
            if contents and contents.oldest < head.oldest:
                raise model.damage()  # It may hold what was pruned.
            if contents and contents.is_whole and contents.revision < head.revision:
                if head.revision - contents.revision > _NEAR_COMMITS:
                    return None
                model.step(_fields(definition), partial(_following, reader, address, head.revision))
                contents = model.begin()
            if contents and contents.is_whole and contents.version == definition.version:
                is_head = (contents.revision, contents.digest) == (head.revision, head.digest)
                if is_head or contents.revision > head.revision:
                    found = model, model.revision(contents)
        except (Unusable, Corrupt):  # A chain that breaks here may only be another history's.
            pass
        finally:
            if found is None:
                self.release(address, model)
        return found

    def _can_go_on(
        self, reader: Reader, address: Address, head: HeadRecord, contents: Contents
    ) -> bool:
        most = _NEAR_COMMITS + journal.read_head(address, head).size // 2000
        if contents.oldest != head.oldest or not 0 <= head.revision - contents.revision <= most:
            return False
        return history.has_digest(reader, address, contents.revision, contents.digest)

    def _finish(
        self, model: ReadModel, address: Address, fields: dict[str, "LargeField"], last: int
    ) -> None:
        while (contents := model.begin()) is not None:
            model.end()
            if contents.revision >= last and not writing.lacks_index(contents, fields):
                return
            with self._driver.reader() as reader:
                model.step(fields, partial(_following, reader, address, last))


def _following(reader: Reader, address: Address, last: int, base: Revision) -> Revision | None:
    """One step's worth of the commits after `base`, applied to it."""
    if base.number >= last:
        return None
    until = min(last, base.number + _NEAR_COMMITS)
    records = reader.commits(address, base.number + 1, until, max_bytes=_NEAR_BYTES)
    if not records:
        raise journal.damaged(address, f"commit {base.number + 1} is missing")
    return journal.advance(address, base, records)
