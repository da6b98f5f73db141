"""Deals out the faults. The seed fixes their order; the system's scheduler decides the rest."""

import random
import resource
import shutil
from pathlib import Path

from torture import history as h
from torture import redaction, roles
from torture.errand_runners import RUNNERS
from torture.errand_tally import AT_THE_END, RARE
from torture.long_work import FORKER
from torture.tally import DISK_FULL, OLD_CODE

_PATIENCE = 60
_LONG_RUN = 100  # Kills.
_LONG_CALLS = {FORKER: "fork", **dict.fromkeys(redaction.STANDING, "redact")}


class Nemesis:
    def __init__(self, cluster, seed, root, *, fills_disk, server=None):
        self._cluster, self._tally, self._root = cluster, cluster.tally, Path(root)
        self._rng = random.Random(seed)
        self._timing = random.Random(seed)  # Apart, as how often it is drawn from varies.
        self._fills_disk, self._server = fills_disk, server
        self._absent = set()
        self.excused = [] if fills_disk else [DISK_FULL]

    def run(self, kills, *, lose_writes=False):
        cluster = self._cluster
        if kills < _LONG_RUN:
            self.excused.append(RARE)
        cluster.start(*cluster.standing)
        cluster.wait(_PATIENCE, lambda: self._tally["acknowledged remote writes"])
        faults = self._faults()
        self._strike(faults, kills // 2)
        self._migrate()
        if lose_writes:
            self._lose_writes()
        self._strike(faults, kills)
        cluster.wait(_PATIENCE, self._all_exercised)
        self._finish()

    def _faults(self):
        """Dealt from a shuffled deck, so that a short run still meets every fault."""
        victims = [*self._cluster.standing, "worker", *roles.WRITERS, *RUNNERS]
        while True:
            deck = [(self._kill, name) for name in victims]
            deck += [(self._pause, name) for name in self._rng.sample(victims, 5)]
            deck += [(self._fill_disk, self._rng.random())] * self._fills_disk
            deck += [(self._kill_server, self._server)] * (2 if self._server else 0)
            self._rng.shuffle(deck)
            yield from deck

    def _strike(self, faults, kills):
        while self._tally["kills"] < kills:
            fault, argument = next(faults)
            fault(argument)
            self._await_writes(3, 0.3)
            self._bring_back()

    def _await_writes(self, count, seconds):
        goal = self._tally["acknowledged writes"] + count
        self._cluster.wait(seconds, lambda: self._tally["acknowledged writes"] >= goal)

    def _aim(self, name):
        """Wait until a moment inside a call. Gives whether the process is there to be struck."""
        cluster = self._cluster
        if call := _LONG_CALLS.get(name):  # It mostly rests, and its call is long.
            cluster.wait(5, lambda: name in cluster.busy and cluster.busy[name].call == call)
            cluster.wait(self._timing.uniform(0, 0.1))
        elif name in cluster.pids:
            cluster.wait(0.2, lambda: name in cluster.busy or self._serving_a_write(name))
            cluster.wait(self._timing.expovariate(1 / 0.002))
        return name in cluster.pids

    def _serving_a_write(self, name):
        cluster = self._cluster
        return name in cluster.workers and any("remote-writer" in who for who in cluster.busy)

    def _kill(self, name):
        cluster = self._cluster
        if self._aim(name):
            killed, call = cluster.kill(name)
            if killed:
                in_flight = bool(call and call.write) or self._serving_a_write(name)
                cluster.note(h.Struck(name, "kill", in_flight))
            if name in roles.SUBSCRIBERS and self._is_due_a_gap(name):
                self._absent.add(name)
            else:
                cluster.start(name)

    def _kill_server(self, server):
        """The other processes live on, and must find their own way back to it."""
        cluster = self._cluster
        self._aim(self._timing.choice(roles.WRITERS))
        server.kill()
        in_flight = any(call.write for call in cluster.busy.values())
        cluster.note(h.Struck("server", "kill", in_flight))
        cluster.wait(self._timing.uniform(0, 0.3))
        server.start()
        self._await_writes(10, _PATIENCE)

    def _is_due_a_gap(self, name):
        return not self._tally[f"resyncs of {name}"] or self._timing.random() < 0.3

    def _bring_back(self):
        """Restart the subscribers whose place has been pruned."""
        cluster = self._cluster
        due = {name for name in self._absent if cluster.memory[name].position < cluster.oldest}
        self._absent -= due
        cluster.start(*due)

    def _pause(self, name):
        if self._aim(name):
            self._cluster.pause(name, self._timing.uniform(0.01, 0.2))
            self._cluster.note(h.Struck(name, "pause"))

    def _fill_disk(self, share):
        """Fail every write past some offset. One inside the log can tear a commit."""
        cluster = self._cluster
        # A worker cannot start on a full disk. Each remote writer may hold one old worker's answer.
        served = self._tally["acknowledged remote writes"] + 2
        cluster.wait(_PATIENCE, lambda: self._tally["acknowledged remote writes"] > served)
        cluster.note(h.Struck("disk", "fill"))
        goal, limit = self._tally[DISK_FULL] + 3, int(share * (1 << 20))
        for offset, seconds in ((limit, 0.3), (0, 5)):
            self._limit_files(offset)
            cluster.wait(seconds, lambda: self._tally[DISK_FULL] >= goal)
        self._limit_files(None)

    def _limit_files(self, offset):
        usual, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        for pid in self._cluster.pids.values():
            resource.prlimit(
                pid, resource.RLIMIT_FSIZE, (usual if offset is None else offset, hard)
            )

    def _migrate(self):
        """Migrate under the old processes, and deploy new code once they have been refused."""
        cluster = self._cluster
        cluster.start("migrator")
        for _ in range(3):
            self._kill("migrator")
        cluster.wait(_PATIENCE, lambda: not {"migrations", *OLD_CODE} & {*self._tally.missing()})
        cluster.version = 2
        for worker in cluster.workers:
            cluster.kill(worker)
            cluster.start(worker)

    def _lose_writes(self):
        """The planted fault: put back a copy of the store from before some acknowledged writes."""
        cluster, copy = self._cluster, self._root.with_name("earlier")
        running = cluster.kill_all()
        shutil.copytree(self._root, copy)
        cluster.start(*running)
        self._await_writes(5, _PATIENCE)
        running = cluster.kill_all()
        shutil.rmtree(self._root)
        copy.rename(self._root)
        cluster.start(*running)

    def _all_exercised(self):
        self._bring_back()
        return not self._absent and not self._tally.missing(self.excused + AT_THE_END)

    def _see_through(self, name, *others):
        """Run a process to its end, with only these others beside it."""
        cluster = self._cluster
        cluster.start(*others, name)
        cluster.wait(_PATIENCE, lambda: name not in cluster.pids)
        cluster.kill_all()

    def _finish(self):
        """End the writing, see what the store holds, and let the subscribers catch up with it."""
        cluster = self._cluster
        cluster.kill_all()
        self._see_through("settler", *cluster.workers, *RUNNERS)
        self._see_through("errand-auditor", *cluster.workers)
        self._see_through("auditor")
        if isinstance(final := cluster.history[-1], h.Final):
            cluster.start(*cluster.workers, *roles.SUBSCRIBERS)
            places = [cluster.memory[name] for name in roles.SUBSCRIBERS]
            cluster.wait(_PATIENCE, lambda: {p.position for p in places} == {len(final.entries)})
