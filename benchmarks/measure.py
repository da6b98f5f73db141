"""What a case is given, how its contenders take turns, and what it gives back."""

from contextlib import ExitStack
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import median


@dataclass
class Run:
    """One case's scale, its temporary folder, and the processes to end after it."""

    quick: bool
    folder: Path
    stack: ExitStack

    def pick(self, full, quick):
        return quick if self.quick else full

    def keep(self, resource):
        return self.stack.enter_context(resource)

    def interleave(self, contenders, rounds):
        """Call each once a round, starting with a different one each time. Gives their samples."""
        names = list(contenders)
        samples = {name: [] for name in names}
        for number in range(self.pick(rounds, 1)):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                samples[name].append(contenders[name]())
        return samples


@dataclass
class Row:
    """The bound is on the ratio of the medians, or with nothing to compare, on our median."""

    label: str
    unit: str
    ours: list[float]
    against: str = ""
    theirs: list[float] | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def value(self):
        return median(self.ours) / (median(self.theirs) if self.theirs else 1)

    @property
    def met(self):
        return (self.at_least or 0) <= self.value <= (self.at_most or inf)
