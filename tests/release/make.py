"""Has a release write what the tests here read. Never run it again for a folder that is there.

mkdir source && git archive 3836477 | tar x -C source
python3 -m venv env && env/bin/pip install './source[postgres,redis,testing]'
PYTHONPATH=tests env/bin/python -m release.make source tests/release/0.1.0
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import redis

import statekernel as sk
from release import sample
from servers import Postgres, Redis
from servers.process import program
from statekernel.kits import folders
from statekernel.testing.worker import RunningWorker


def command(*words):
    return subprocess.check_output([sys.executable, "-m", "statekernel_service", *words])


def write_manual(source, folder):
    """A page's `python` blocks are one program."""
    folder.mkdir()
    for page in source / "README.md", *(source / "docs").rglob("*.md"):
        if blocks := re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.S | re.M):
            (folder / f"{page.stem.lower()}_page.py").write_text("\n".join(blocks))


def write_plugin(folder):
    """Its requirements name the wheel, which is left out."""
    with chdir(folder):
        command("init", "plugin")
    shutil.rmtree(folder / "plugin/wheels")


def stage_writes(elsewhere):
    """For a worker with another root, which has stopped."""
    worker = RunningWorker([f"{sample.__file__}:notes"], elsewhere)
    options = {"url": worker.url, "token": worker.token, "outbox": True}
    with sk.open(sample.notes, instance="whole", **options) as store:
        try:
            file = store.put_payload(sample.STAGED_PAYLOAD)
        finally:
            worker.close()
        with suppress(sk.Staged):
            store.dispatch(sample.Attached(file), key="staged")
        with suppress(sk.Staged):
            store.dispatch_all([sample.Noted("first"), sample.Noted("second")])


def write_store(folder, scratch):
    """To the configured store, with its backup and its export."""
    folder.mkdir()
    os.environ["STATEKERNEL_STATE_ROOT"] = str(root := scratch / "root")
    expected = {"receipts": sample.write(), "instances": sample.describe()}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    states = dict.fromkeys(definition.name for definition, _ in sample.INSTANCES)
    exports = [command("export", state, "--all") for state in states]
    (folder / "export.jsonl").write_bytes(b"".join(exports))
    command("token", "create", "--role", "reviewer")
    folders.data("sample").write("reports/today.md", "All green")
    stage_writes(scratch / "elsewhere")
    command("backup", str(folder / "backup.db"))
    return root


def dump_postgres(url):
    options = ["--inserts", "--no-owner", "--no-privileges"]
    lines = subprocess.check_output([program("pg_dump"), *options, url], text=True).splitlines()
    return "".join(
        f"{line}\n" for line in lines if line and not line.startswith(("--", "\\", "SET"))
    )


def dump_redis(url):
    """The commands that make each lasting key again, with bytes as Latin-1."""
    with redis.Redis.from_url(url) as server:
        for key in sorted(key for key in server.scan_iter() if server.ttl(key) == -1):
            match server.type(key):
                case b"string":
                    commands = [[b"SET", key, server.get(key)]]
                case b"hash":
                    commands = [[b"HSET", key, *pair] for pair in server.hgetall(key).items()]
                case b"zset":
                    scored = server.zrange(key, 0, -1, withscores=True)
                    commands = [[b"ZADD", key, b"%r" % score, name] for name, score in scored]
                case b"stream":
                    entries = [(id, sum(fields.items(), ())) for id, fields in server.xrange(key)]
                    commands = [[b"XADD", key, id, *fields] for id, fields in entries]
                case kind:
                    raise NotImplementedError(kind)
            for words in commands:
                yield json.dumps([word.decode("latin-1") for word in words]) + "\n"


def main(source, folder):
    folder.mkdir()
    write_manual(source, folder / "manual")
    write_plugin(folder)
    os.environ["STATEKERNEL_WORKSPACE_ID"] = "sample"
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.chmod(scratch := Path(scratch), 0o755)  # Postgres may run as another user.
        root = write_store(folder / "sqlite", scratch / "sqlite")
        left_out = shutil.ignore_patterns("state.db-*", "*.lock", "swept")
        shutil.copytree(root, folder / "sqlite/root", ignore=left_out)
        (scratch / "postgres").mkdir()
        with Postgres(scratch / "postgres") as server:
            os.environ["STATEKERNEL_URL"] = server.url
            write_store(folder / "postgres", scratch / "for-postgres")
            (folder / "postgres/dump.sql").write_text(dump_postgres(server.url))
        (scratch / "redis").mkdir()
        with Redis(scratch / "redis") as server:
            os.environ["STATEKERNEL_URL"] = server.url
            write_store(folder / "redis", scratch / "for-redis")
            (folder / "redis/dump.jsonl").write_text("".join(dump_redis(server.url)))


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
