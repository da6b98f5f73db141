"""Milliseconds for each kit's calls, empty and full, embedded and through a worker.

Each module here has `cases()`, which gives `Case`s. `KITS=kv,queue` picks some modules.
"""

import os
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from statistics import median

import statekernel as sk
from benchmarks import report
from benchmarks.servers import Worker

ROUNDS = 101


@dataclass
class Case:
    """`fill(store)` makes an instance full. The definition's name starts with `bench.`.

    A call is a generator function of the store. It yields the function to time; before that it
    may prepare, and after it undo, so that an empty instance stays empty and a full one full:

        def delete(store):
            Kv(store).set("a", 1)
            yield lambda: Kv(store).delete("a")
    """

    definition: sk.Definition
    fill: Callable
    calls: dict[str, Callable]


def all_cases():
    picked = os.environ.get("KITS")
    names = picked.split(",") if picked else [module.name for module in iter_modules(__path__)]
    return [case for name in names for case in import_module(f"{__name__}.{name}").cases()]


def timed(call, store):
    with contextmanager(call)(store) as function:
        started = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - started)


def survey(run):
    worker, lines = Worker(run, ["benchmarks.served.kits"]), []
    places = {
        "embedded": {"url": f"sqlite://{run.folder}/embedded.db"},
        "worker": {"url": worker.url, "token": worker.process.token},
    }
    for case in all_cases():
        for place, where in places.items():
            stores = {
                name: run.keep(sk.open(case.definition, instance=name, **where))
                for name in ("empty", "full")
            }
            case.fill(stores["full"])
            for name, call in case.calls.items():
                turns = {size: partial(timed, call, store) for size, store in stores.items()}
                empty, full = map(median, run.interleave(turns, ROUNDS).values())
                figures = [report.number(empty), report.number(full), f"{full / empty:.2f}x"]
                lines.append([case.definition.name, name, place, *figures])
    return report.grid(["State", "Call", "Store", "Empty, ms", "Full, ms", "Ratio"], lines)
