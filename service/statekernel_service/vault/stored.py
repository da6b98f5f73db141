"""A vault in a store that several machines share: the body of one head record.

Its address is no valid name, so no route, import or definition can reach it. It is also the least
of all addresses, and a listing gives only those after some address, so nothing that lists, exports,
sweeps or repairs ever meets it.
"""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

import msgspec

from statekernel import Unavailable
from statekernel.clock import Deadline
from statekernel.core.names import Address
from statekernel.core.stored import Append, CommitRecord, HeadRecord
from statekernel.drivers.base import Driver, HeadMoved
from statekernel_service.vault.base import EMPTY, Vault, damaged

ADDRESS = Address("", "")
_WRITE_SECONDS = 10


class StoredVault(Vault):
    def __init__(self, driver: Driver) -> None:
        self._driver, self.location = driver, driver.location

    def head(self) -> HeadRecord | None:
        with self._driver.reader() as reader:
            return reader.head(ADDRESS)

    def documents(self, head: HeadRecord | None) -> dict[str, bytes]:
        if head is None:
            return {}
        if head.digest != _digest(head.body):
            raise damaged(self.describe(""))
        return msgspec.msgpack.decode(head.body, type=dict[str, bytes])

    def read(self, name: str) -> bytes:
        return self.documents(self.head()).get(name, EMPTY)

    def change(self, name: str, edit: Callable[[bytes], bytes]) -> None:
        def edited(head: HeadRecord | None) -> dict[str, bytes]:
            documents = self.documents(head)
            return {**documents, name: edit(documents.get(name, EMPTY))}

        self._replace(edited)

    def clear(self) -> None:
        self._replace(lambda _: {})

    def describe(self, name: str) -> str:
        return f"the record of tokens and sessions in {self.location}"

    def _replace(self, make: Callable[[HeadRecord | None], dict[str, bytes]]) -> None:
        patience = Deadline(_WRITE_SECONDS)
        while (left := patience.remaining()) and (turn := self._driver.turn([ADDRESS], left)):
            with suppress(HeadMoved), turn:
                expected = turn.head(ADDRESS)
                body = msgspec.msgpack.encode(make(expected))
                head = HeadRecord(0, _digest(body), 0, body)
                commits = [] if expected else [CommitRecord(0, head.digest, b"")]
                turn.append([Append(ADDRESS, expected, head, commits)])
                turn.commit()
                return
        raise Unavailable(f"{self.describe('')} is busy; nothing was changed. Try again")


def _digest(body: bytes) -> bytes:
    return sha256(body).digest()[:16]
