"""One instance's read model: bringing it up to the journal, and reading its revision."""

from collections.abc import Callable, Mapping

from statekernel.core.document.document import expand
from statekernel.core.document.entries import LargeField
from statekernel.core.journal.journal import Revision
from statekernel.read_model import writing
from statekernel.read_model.database import Collection, Contents, Database
from statekernel.read_model.entries import Entries, revision_of


class ReadModel(Database):
    """Each step is a transaction, so a kill loses one step at most."""

    tables = (
        "CREATE TABLE unindexed (name TEXT, tried INTEGER, seq INTEGER,"
        " PRIMARY KEY (name, tried, seq)) WITHOUT ROWID"
    )
    _shown: tuple[Contents, list[Entries]] | None = None

    def revision(self, contents: Contents) -> Revision:
        """Of what `begin` gave. It is good until `finish_reading`."""
        revision, collections = revision_of(self, contents)
        self._shown = contents, collections
        return revision

    def index_use(self) -> tuple[bool, bool]:
        """Whether the reading so far wanted an index, and whether it wanted one not yet built."""
        shown = self._shown[1] if self._shown else []
        return any(each.used_index for each in shown), any(each.lacked_index for each in shown)

    def finish_reading(self) -> None:
        for entries in self._shown[1] if self._shown else ():
            entries.close()
        self._shown = None
        super().finish_reading()

    def lacks_index(self, large: list[LargeField]) -> bool:
        """While it is being read."""
        fields = {field.name: field for field in large}
        return self._shown is None or writing.lacks_index(self._shown[0], fields)

    def step(
        self, fields: Mapping[str, LargeField], following: Callable[[Revision], Revision | None]
    ) -> None:
        """Take in the commits that `following` applies, if any, and build indexes for a while."""
        if (contents := self.begin(to_write=True)) is None or not contents.is_whole:
            raise self.damage()
        if after := following(revision_of(self, contents)[0]):
            writing.advance(self, contents, after, fields)
        writing.build_indexes(self, contents, fields)
        self.commit(contents)

    def build(self, revision: Revision, oldest: int, fields: Mapping[str, LargeField]) -> None:
        """Store a revision that is in memory, or what an earlier try at it has left."""
        contents = self.begin(to_write=True) or writing.start(self, revision, oldest, fields)
        entries = {
            name: writing.pairs(expand(revision.document.fields[name]))
            for name, held in contents.fields.items()
            if isinstance(held, Collection)
        }
        while True:
            writing.fill(self, contents, entries)
            self.commit(contents)
            if contents.is_whole:
                return
            self.begin(to_write=True)
