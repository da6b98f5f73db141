"""The machine's limit: one 200-byte row in each synced transaction, on the SQLite that we use."""

import apsw
import msgspec


class Contender:
    stride = 10

    def __init__(self, path, shape, size):
        connection = apsw.Connection(path)
        connection.pragma("journal_mode", "wal")
        connection.pragma("synchronous", "full")
        connection.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, body BLOB)")
        self.cursor = connection.cursor()
        self.close = connection.close

    def prepare(self, event):
        return (msgspec.json.encode(event),)

    def write(self, row, key):
        self.cursor.execute("INSERT INTO events (body) VALUES (?)", row)

    def count(self):
        return self.cursor.execute("SELECT count(*) FROM events").get
