"""How often a run met each thing that it claims to test. A zero fails the run."""

from torture import board, errand_tally, redaction, roles
from torture import history as h

DISK_FULL = "disk-full refusals"
OLD_CODE = ["old direct writers refused", "old remote writers refused"]
_NAMES = [
    "kills",
    "kills with a write in flight",
    "kills of the worker",
    "pauses",
    "acknowledged writes",
    "acknowledged direct writes",
    "acknowledged remote writes",
    "acknowledged batches",
    "unanswered writes",
    "replayed keys",
    "swaps won",
    *sorted(h.VERDICTS),
    DISK_FULL,
    "reads of the head",
    "reads of the past",
    "prunes that removed history",
    "verifies",
    "migrations",
    *OLD_CODE,
    *[f"{what} {name}" for what in ("deliveries to", "resyncs of") for name in roles.SUBSCRIBERS],
    *errand_tally.NAMES,
    *board.COUNTS,
    *redaction.COUNTS,
]
_WITH_A_SERVER = [
    "kills of the database server",
    "kills of the second worker",
    f"effects started by {roles.SECOND_WORKER}",
]


class Tally(dict):
    def __init__(self, *, with_server):
        super().__init__(dict.fromkeys(_NAMES + _WITH_A_SERVER * with_server, 0))

    def count(self, record, call):
        facts = _facts(record, call) | errand_tally.facts(record, call) | board.facts(record, call)
        facts |= redaction.facts(record, call)
        for name, happened in facts.items():
            if happened:
                self[name] += 1

    def missing(self, excused=()):
        return [name for name, count in self.items() if not count and name not in excused]


def _facts(record, call):
    route = record.who.partition("-")[0]
    match record:
        case h.Struck(fault="kill"):
            return {
                "kills": True,
                "kills with a write in flight": record.write_in_flight,
                "kills of the worker": record.who == "worker",
                "kills of the second worker": record.who == roles.SECOND_WORKER,
                "kills of the database server": record.who == "server",
                "unanswered writes": record.write_in_flight and record.who in roles.WRITERS,
            }
        case h.Struck():
            return {"pauses": record.fault == "pause"}
        case h.Acknowledged(replayed=True):
            return {"replayed keys": True}
        case h.Acknowledged():
            return {
                "acknowledged writes": True,
                f"acknowledged {route} writes": True,
                "acknowledged batches": len(record.revisions) > 1,
                "swaps won": call.write.expected is not None,
            }
        case h.Failed() if call and call.write:
            old = record.code == "version-mismatch" and call.code_version == 1
            return {
                record.code: record.code in h.VERDICTS,
                "unanswered writes": record.code == "outcome-unknown",
                DISK_FULL: record.code == "unavailable" and "disk" in record.message,
                f"old {route} writers refused": old,
            }
        case h.Resynced():
            return {f"resyncs of {record.who}": True}
        case h.Delivered():
            return {f"deliveries to {record.who}": True}
        case h.Read():
            return {"reads of the head" if call.revision is None else "reads of the past": True}
        case h.Pruned():
            return {"prunes that removed history": record.removed}
        case h.Verified():
            return {"verifies": True}
        case h.Migrated():
            return {"migrations": True}
    return {}
