"""A store and an export written in each storage format open whole. Never rewrite a released one."""

import json
import shutil
from pathlib import Path

import pytest

import statekernel as sk
from formats import sample
from statekernel.drivers.sqlite.formats import LATEST
from statekernel_service.cli import run

FORMATS = [Path(__file__).parent / str(number) for number in range(1, LATEST + 1)]


@pytest.mark.parametrize("source", ["state.db", "export.jsonl"])
@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_every_revision_and_key_is_there(folder, source, state_root):
    state_root.mkdir()
    if source == "state.db":
        shutil.copy(folder / source, state_root)
    else:
        assert run(["import", str(folder / source)]) == 0
    for instance, expected in json.loads((folder / "expected.json").read_text()).items():
        is_migrated = instance in sample.INSTANCES
        with sk.open(sample.SECOND if is_migrated else sample.FIRST, instance=instance) as store:
            assert sample.describe(store, sample.first_writes(store)) == expected
            if not is_migrated:
                assert (store.verify().keys, store.changes().changes[0].by) == (47, "é")
                continue
            assert store.dispatch(sk.Event("noted", {"text": "7", "id": "a/7"}), key="k7").replayed
            assert (store.verify().keys, store.read().state.tags) == (47, {"a", "b"})
            pending, [consumer] = store.work.pending(), store.consumers()
            assert store.load_payload(pending.effects[0].payload) == sample.PAYLOAD
            assert ([timer.id for timer in pending.timers], consumer.revision) == (["far"], 48)
            assert store.dispatch(sample.Noted("new")).revision == 50
