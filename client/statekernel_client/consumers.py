"""`Consumers` on a worker. Opening and acknowledging are safe to repeat, so they are retried."""

from functools import partial

import msgspec

from statekernel.core import raw
from statekernel.core.cursor import Position
from statekernel.core.names import check_name
from statekernel.core.reports import ConsumerStatus
from statekernel_client import wire
from statekernel_client.connection import Connection
from statekernel_client.exchange import Exchange

_status = msgspec.json.Decoder(ConsumerStatus).decode
_listed = msgspec.json.Decoder(wire.Consumers).decode
_deleted = msgspec.json.Decoder(wire.Deleted).decode


class RemoteConsumers:
    def __init__(self, connection: Connection, path: str) -> None:
        self._connection, self._path = connection, f"{path}/consumers"

    def all(self) -> list[ConsumerStatus]:
        return self._connection.get(self._path, _listed, self._connection.deadline()).consumers

    def open(self, name: str, start: Position | None) -> ConsumerStatus:
        body = wire.ConsumerRequest(None if start is None else str(start))
        return self._send("PUT", self._at(name), body)

    def ack(self, name: str, at: Position) -> ConsumerStatus:
        return self._send("POST", f"{self._at(name)}/ack", wire.AckRequest(str(at)))

    def delete(self, name: str) -> bool:
        return self._connection.once("DELETE", self._at(name), None, _deleted, changes=True).deleted

    def _at(self, name: str) -> str:
        return f"{self._path}/{check_name(name, 'consumer')}"

    def _send(self, method: str, target: str, body: object) -> ConsumerStatus:
        connection = self._connection
        attempt = partial(connection.attempt, method, target, raw.encode(body))
        return connection.run(Exchange(connection.url, attempt, _status, connection.deadline()))
