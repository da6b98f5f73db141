"""The least HTTP client that will do, so that one process can time many sockets fairly."""

import asyncio

OK = b"HTTP/1.1 200 "


class Connection(asyncio.Protocol):
    def __init__(self):
        self.marker, self.seen = None, b""

    @classmethod
    async def open(cls, server):
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(cls, "127.0.0.1", server.port))[1]

    def connection_made(self, transport):
        self.transport = transport

    def expect(self, marker):
        """A future that is done when these bytes arrive."""
        self.marker, self.seen = marker, b""
        self.arrival = asyncio.get_running_loop().create_future()
        return self.arrival

    def send(self, request, marker=OK):
        self.transport.write(request)
        return self.expect(marker)

    def data_received(self, data):
        if self.marker:
            self.seen += data
            if self.marker in self.seen:
                self.marker = None
                self.arrival.set_result(None)
            elif b"HTTP/1.1 4" in self.seen or b"HTTP/1.1 5" in self.seen:
                self._fail(f"the server refused: {self.seen[:500]!r}")

    def connection_lost(self, error):
        if self.marker:
            self._fail("the server closed a connection")

    def _fail(self, message):
        self.marker = None
        if not self.arrival.done():
            self.arrival.set_exception(RuntimeError(message))
