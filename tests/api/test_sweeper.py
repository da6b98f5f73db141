"""The worker applies retention to instances that nobody writes to, whatever goes wrong."""

import asyncio
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

import statekernel as sk
from api.calls import run_sql, until
from api.served import Put, define, shelf
from statekernel_service.catalog.catalog import Catalog
from statekernel_service.worker.tasks import sweeper


def sweep_while(definitions, watch):
    async def run(catalog):
        task = asyncio.create_task(sweeper.sweep_forever(catalog))
        try:
            await asyncio.to_thread(watch)
            assert not task.done()
        finally:
            task.cancel()

    with closing(Catalog(definitions, None)) as catalog:
        asyncio.run(run(catalog))


def test_the_first_sweep_comes_at_once_and_spares_other_states():
    with sk.open(shelf, instance="a") as kept, sk.open(define("test.old"), instance="a") as old:
        for store in (kept, old):
            store.dispatch_all([Put("a")] * 5)
        bounded = define("test.old", retention=sk.Retention(revisions=2))
        sweep_while([shelf, bounded], lambda: until(lambda: old.info().oldest == 4))
        assert (old.verify().commits, kept.verify().commits) == (1, 5)


def test_a_failed_sweep_is_logged_and_the_next_one_works(state_root, caplog):
    def watch():
        run_sql(state_root, "ALTER TABLE sk_heads RENAME TO aside")
        until(lambda: "sweeping test.shelf failed" in caplog.text)
        run_sql(state_root, "ALTER TABLE aside RENAME TO sk_heads")
        with sk.open(shelf, instance="a") as store:
            store.dispatch(Put("a"))
            until(lambda: store.read().revision == 0)

    sweep_while([define("test.shelf", retention=sk.Retention(idle=0.01))], watch)


def test_a_running_worker_deletes_an_instance_once_it_is_idle(start_worker, tmp_path):
    (tmp_path / "brief.py").write_text(
        "import statekernel as sk\n"
        "from api import served\n"
        "brief = served.define('test.shelf', retention=sk.Retention(idle=0.01))\n"
    )
    start_worker(tmp_path / "brief.py", env={"PYTHONPATH": str(Path(__file__).parents[1])})
    with sk.open(shelf, instance="a") as store:
        assert store.dispatch(Put("a")).revision == 1
        until(lambda: store.read().revision == 0, seconds=20)


@pytest.mark.parametrize(
    ("retention", "pause"),
    [
        (sk.Retention(revisions=1, keys=1), 600),
        (sk.Retention(age=timedelta(days=30)), 600),
        (sk.Retention(age=800, keys=timedelta(seconds=80)), 10),
        (sk.Retention(idle=0.001), 0.5),
    ],
)
def test_short_ages_are_swept_more_often(retention, pause):
    assert sweeper.pause_for(retention) == pause
