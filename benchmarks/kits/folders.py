"""A folder's calls, empty and with 10,000 files: `python -m benchmarks.kits.folders`.

The mean is shown beside the median, as a few writes pay for counting the folder.
"""

import os
import time
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from statekernel.kits import folders

FILES, ROUNDS = 10_000, 1300  # Enough rounds for the full folder to be counted twice.
CALLS = {
    "write": lambda folder: folder.write("scratchpad/a", b"x" * 100),
    "read": lambda folder: folder.read("scratchpad/a"),
    "move": lambda folder: folder.move("scratchpad/a", "scratchpad/b"),
    "delete": lambda folder: folder.delete("scratchpad/b"),
}


def cases():
    """A folder is no state, so it has nothing to time on a store."""
    return []


def main():
    pair = [folders.scratch("bench", name).create() for name in ("empty", "full")]
    for number in range(FILES):
        Path(pair[1].scratchpad, str(number)).write_bytes(b"x")
    times = {name: ([], []) for name in CALLS}
    for _ in range(ROUNDS):
        for name, call in CALLS.items():
            for folder, taken in zip(pair, times[name], strict=True):
                started = time.perf_counter()
                call(folder)
                taken.append(1000 * (time.perf_counter() - started))
    for name, (empty, full) in times.items():
        figures = (f"{f.__name__} {f(empty):.3f} / {f(full):.3f}" for f in (median, mean, max))
        print(name, "ms, empty / full:", ", ".join(figures))


if __name__ == "__main__":
    with TemporaryDirectory() as place:
        os.environ.update(TMPDIR=place, STATEKERNEL_STATE_ROOT=os.path.join(place, "root"))
        main()
