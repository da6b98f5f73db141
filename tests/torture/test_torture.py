"""A short run passes, a real loss is caught, and each check fails on a history that breaks it."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from torture import errand_forgeries, forgeries
from torture import history as h
from torture.checks import NAMES, check
from torture.errand_model import Errands
from torture.model import Model, model_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="filling the disk needs prlimit")


def run(*options):
    with TemporaryDirectory() as folder:  # Short enough for a socket's path, unlike tmp_path.
        path = Path(folder, "history")
        command = [sys.executable, "-m", "torture", "--seed=1", "--kills=40", f"--history={path}"]
        env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "TMPDIR": folder}
        done = subprocess.run([*command, *options], env=env, capture_output=True, text=True)
        assert not done.stderr
        return done, h.decode(path.read_bytes())


@pytest.fixture(scope="module")
def short_run():
    return run()


def test_a_short_run_exercises_everything_and_passes_every_check(short_run):
    done, _ = short_run
    assert done.returncode == 0, done.stdout
    assert "40  kills\n" in done.stdout
    assert all(f"pass  {name}\n" in done.stdout for name in NAMES)


def test_putting_back_an_earlier_copy_of_the_store_is_caught_as_lost_writes():
    done, _ = run("--lose-writes")
    assert done.returncode == 1
    assert "FAIL  durable\n" in done.stdout
    assert "was acknowledged at" in done.stdout


FORGERIES = [(Model, *each) for each in forgeries.FORGERIES]
FORGERIES += [(Errands, *each) for each in errand_forgeries.FORGERIES]


@pytest.mark.parametrize(
    ("model", "name", "says", "forge"), FORGERIES, ids=[f[2] for f in FORGERIES]
)
def test_a_check_fails_on_a_history_that_breaks_its_guarantee(short_run, model, name, says, forge):
    _, history = short_run
    old, new = forge(model(history))
    forged = [each for record in history for each in (new if record is old else [record])]
    assert any(says in violation for violation in check(forged, model_of(forged))[name])


def test_every_check_has_a_forgery():
    assert {name for _, name, _, _ in FORGERIES} == set(NAMES)
