"""eventsourcing with a snapshot every 100 events."""

from eventsourcing.application import Application

from benchmarks.contenders import sourcing


class Snapshotting(Application):
    snapshotting_intervals = {sourcing.State: 100}


class Contender(sourcing.Contender):
    stride = 100
    application = Snapshotting
