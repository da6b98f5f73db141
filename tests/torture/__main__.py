"""Runs the processes under the nemesis, checks their history and reports. Exits 1 on a fault."""

import argparse
import gc
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from servers import Postgres, Redis
from torture import history as h
from torture.actor import Site
from torture.checks import check
from torture.cluster import Cluster
from torture.model import model_of
from torture.nemesis import Nemesis
from torture.roles import SECOND_WORKER

_FEWEST_KILLS = 40  # Enough to deal the whole deck of faults.
_SERVERS = {"postgres": Postgres, "redis": Redis}


def parse():
    parser = argparse.ArgumentParser("torture", description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(1 << 32), help="fixes the order of faults"
    )
    parser.add_argument("--kills", type=int, default=1000)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--store", choices=["sqlite", *_SERVERS], default="sqlite")
    where.add_argument(
        "--url", help="a store that exists; it is never struck, and keeps the run's instances"
    )
    parser.add_argument("--history", type=Path, help="write the history to this file")
    parser.add_argument(
        "--lose-writes", action="store_true", help="plant a fault; the run must fail"
    )
    options = parser.parse_args()
    served = options.store in _SERVERS
    if options.kills < (fewest := _FEWEST_KILLS + 3 * served):
        parser.error(f"--kills must be at least {fewest}")
    if options.lose_writes and (options.url or served):
        parser.error("--lose-writes works only on the temporary SQLite store")
    return options


def run(options, folder, server):
    """Gives the history, the counts, and the names of those that should not be zero but are."""
    root, token = folder / "root", secrets.token_hex()
    for name in [name for name in os.environ if name.startswith("STATEKERNEL_")]:
        del os.environ[name]
    os.environ.update(STATEKERNEL_STATE_ROOT=str(root), STATEKERNEL_TOKEN=token)
    url, workers = (server.url, ["worker", SECOND_WORKER]) if server else (options.url, ["worker"])
    sockets = {name: str(folder / f"{name}.sock") for name in workers}
    site = Site(url, sockets, folder.name, token, str(root))
    on_this_disk = (url or "sqlite:").startswith("sqlite:")
    with (folder / "output.log").open("ab") as log:
        cluster = Cluster(site, options.seed, log.fileno(), options.store)
        nemesis = Nemesis(cluster, options.seed, root, fills_disk=on_this_disk, server=server)
        gc.freeze()  # Or each child's first collection would copy all that it inherited.
        try:
            nemesis.run(options.kills, lose_writes=options.lose_writes)
        finally:
            cluster.kill_all()
    return cluster.history, cluster.tally, cluster.tally.missing(nemesis.excused)


def main():
    options, began = parse(), time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that no child is left behind.
    folder = Path(tempfile.mkdtemp(prefix="torture-"))
    print(f"seed {options.seed}, in {folder}")
    kind = _SERVERS.get(options.store)
    if kind:
        folder.chmod(0o711)  # Under root the server runs as another user, and its data goes here.
    with kind(folder) if kind else nullcontext() as server:
        history, tally, missing = run(options, folder, server)
    (options.history or folder / "history.jsonl").write_bytes(h.encode(history))
    for name, count in tally.items():
        print(f"{count:>9,}  {name}{'  NOT EXERCISED' * (name in missing)}")
    if model := model_of(history):
        print(f"{model.head:>9,}  commits accounted for")
        print(f"{len(model.committed_unanswered()):>9,}  unanswered writes that had committed")
    results = check(history, model)
    for name, violations in results.items():
        print(f"{'FAIL' if violations else 'pass':>9}  {name}")
        for violation in violations[:5]:
            print(f"{'':13}{violation}")
    failed = bool(missing) or any(results.values())
    print(f"{'FAILED' if failed else 'passed'} in {time.monotonic() - began:.0f} s")
    if failed:
        print(f"the store and the processes' output are kept in {folder}")
    else:
        shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
