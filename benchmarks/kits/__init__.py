"""Milliseconds for each kit's calls, empty and full, embedded and through a worker.

Each module here has `cases()`, which gives `Case`s, or else `rows(run)`, if its kit is no state.
`KITS=kv,queue` picks some modules.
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


def modules(having):
    picked = os.environ.get("KITS")
    names = picked.split(",") if picked else [module.name for module in iter_modules(__path__)]
    found = [import_module(f"{__name__}.{name}") for name in names]
    return [module for module in found if hasattr(module, having)]


def all_cases():
    return [case for module in modules("cases") for case in module.cases()]


def timed(call, store):
    with contextmanager(call)(store) as function:
        started = time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - started)


def on_stores(run):
    if not (cases := all_cases()):
        return
    worker = Worker(run, ["benchmarks.served.kits"])
    places = {
        "embedded": {"url": f"sqlite://{run.folder}/embedded.db"},
        "worker": {"url": worker.url, "token": worker.process.token},
    }
    for case in cases:
        for place, where in places.items():
            stores = {
                name: run.keep(sk.open(case.definition, instance=name, **where))
                for name in ("empty", "full")
            }
            case.fill(stores["full"])
            for name, call in case.calls.items():
                turns = {size: partial(timed, call, store) for size, store in stores.items()}
                empty, full = map(median, run.interleave(turns, ROUNDS).values())
                yield case.definition.name, name, place, empty, full


def survey(run):
    rows = [*on_stores(run), *(row for each in modules("rows") for row in each.rows(run))]
    lines = [
        [*labels, report.number(empty), report.number(full), f"{full / empty:.2f}x"]
        for *labels, empty, full in rows
    ]
    return report.grid(["State", "Call", "Store", "Empty, ms", "Full, ms", "Ratio"], lines)
