"""Runs all of the cases, or those named, and prints each row against its floor."""

import argparse
import compileall
import os
import resource
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import kits, report, tools
from benchmarks.cases import (
    calls,
    checkpoints,
    databases,
    embedded,
    features,
    footprint,
    history,
    hooks,
    queries,
    subscribers,
    throughput,
)
from benchmarks.measure import Run
from benchmarks.publish import publish

CASES = {
    "dispatch": embedded.dispatch,
    "table": partial(embedded.large, "table"),
    "log": partial(embedded.large, "log"),
    "plain": embedded.plain,
    "batch": embedded.batch,
    "start": history.start,
    "old": history.old,
    "disk": embedded.disk,
    "writers": embedded.writers,
    "http-one": throughput.one,
    "http-many": throughput.many,
    "http-one-thread": throughput.one_thread,
    "http-shared": throughput.shared,
    "slow-disk": throughput.slow_disk,
    "postgres": databases.postgres_dispatch,
    "postgres-http": partial(databases.worker, "Postgres", 0.5),
    "redis": databases.redis_dispatch,
    "redis-http": partial(databases.worker, "Redis", None),
    "hook": hooks.command,
    "cli": hooks.reading_commands,
    "hook-plugin": hooks.plugin,
    "hook-http": hooks.http,
    "query-start": queries.new_processes,
    "entry-history": queries.entry_history,
    "query-warm": queries.warm,
    "query-hooks": queries.hooks,
    "langgraph": checkpoints.conversation,
    "subscribers": subscribers.subscribers,
    "idle": footprint.idle,
    "memory": footprint.memory,
}
# These print a table of their own and have no floors, so they run only when named.
SURVEYS = {
    "calls": calls.calls,
    "calls-cli": calls.commands,
    "kits": kits.survey,
    "features": features.survey,
}


def parse():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES | SURVEYS))
    parser.add_argument("--quick", action="store_true", help="only check that the cases run")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES | SURVEYS]:
        parser.error(f"no case is named {', '.join(unknown)}")
    if options.publish and (options.names or options.quick):
        parser.error("--publish needs a whole run at full scale")
    return options


def prepare():
    os.chdir(tools.PROJECT)
    for name in [name for name in os.environ if name.startswith(("STATEKERNEL_", "ETCD_"))]:
        del os.environ[name]
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    # pip compiles what it installs, but not an editable project.
    for folder in ("benchmarks", "kernel", "client", "service"):
        compileall.compile_dir(folder, quiet=1)
    tools.PEERS.mkdir(exist_ok=True)


def main():
    options, rows = parse(), []
    prepare()
    for name in options.names or CASES:
        started = time.monotonic()
        # The system's temporary folder may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=tools.PEERS) as folder, ExitStack() as stack:
            run = Run(options.quick, Path(folder), stack)
            if name in SURVEYS:
                print(SURVEYS[name](run))
            else:
                found = list(CASES[name](run))
                rows += found
                if found:
                    print(report.table(found))
        print(f"{name} took {time.monotonic() - started:.0f} s\n", flush=True)
    if bounded := [row for row in rows if row.at_least or row.at_most]:
        print(f"{sum(row.met for row in bounded)} of {len(bounded)} rows met")
    if options.quick:
        print("At --quick scale these figures mean nothing.")
    if options.publish:
        publish(rows, tools.PROJECT / "docs")


if __name__ == "__main__":
    main()
