"""eventsourcing on SQLite or Postgres, at its quickest: the aggregate stays in memory."""

from urllib.parse import urlsplit
from uuid import UUID

from eventsourcing.application import AggregateNotFoundError, Application
from eventsourcing.domain import Aggregate, event

from benchmarks import workload

ID = UUID(int=1)


class State(Aggregate):
    def __init__(self, shape, records):
        self.shape, self.records, self.count, self.last = shape, records, 0, None

    @staticmethod
    def create_id():
        return ID

    @event("Touched")
    def touch(self, payload):
        self.count += 1
        self.last = payload
        workload.touch(self.shape, self.records, payload)


class Contender:
    stride = 10
    application = Application

    def __init__(self, path, shape, size):
        self.app = self.on_postgres(urlsplit(path)) if "://" in path else self.on_sqlite(path)
        self.close = self.app.close
        try:
            self.state = self.app.repository.get(ID)
        except AggregateNotFoundError:
            self.app.save(State(shape, workload.records(shape, size)))
            self.state = self.app.repository.get(ID)

    def on_sqlite(self, path):
        env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": path}
        app = self.application(env=env)
        with app.recorder.datastore.transaction(commit=False) as cursor:
            cursor.execute("PRAGMA synchronous")
            workload.check("synchronous", cursor.fetchone()[0], 2)
        return app

    def on_postgres(self, url):
        env = {
            "PERSISTENCE_MODULE": "eventsourcing.postgres",
            "POSTGRES_DBNAME": url.path[1:],
            "POSTGRES_HOST": url.hostname,
            "POSTGRES_PORT": str(url.port),
            "POSTGRES_USER": url.username,
            "POSTGRES_PASSWORD": url.password,
            "POSTGRES_ENABLE_DB_FUNCTIONS": "y" if url.query == "functions" else "n",
        }
        return self.application(env=env)

    def prepare(self, event):
        return event

    def write(self, event, key):
        self.state.touch(event)
        self.app.save(self.state)
        return self.state.count

    def write_all(self, events, key):
        for each in events:
            self.state.touch(each)
        self.app.save(self.state)

    def count(self, revision=None):
        version = None if revision is None else revision + 1  # Creation is version 1.
        return self.app.repository.get(ID, version=version).count
