import json

import pytest

from api import jobs
from mcp_server.hosts import over_http, over_stdio

pytestmark = pytest.mark.anyio


async def test_a_dry_run_commits_nothing_and_pending_work_is_read_within_bounds(start_worker):
    async with over_http(start_worker(jobs.__file__)) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(f"test_jobs_{tool}", arguments)).structured_content

        tried = await call("ask", dry_run=True)
        assert tried["patch"] == [{"op": "replace", "path": "/asked", "value": 1}]
        assert (await call("read"))["cursor"] == tried["cursor"]
        assert (await call("ask", dry_run=True, key="k"))["code"] == "invalid-input"
        assert (await call("ring", dry_run=True))["code"] == "forbidden"
        for _ in range(30):
            await call("ask", payload={"payload": "x" * 30_000})
        pending = await call("read", work=True)
        assert pending["effect_count"] == 30
        assert pending["effects"][0]["payload"]["too_large"] == 30_002
        assert len(json.dumps(pending)) < 20_000
        assert (await call("read", work=True, revision=1))["code"] == "invalid-input"


@pytest.mark.parametrize(
    ("tool", "arguments", "member"),
    [("read", {"pointer": "/rung"}, "state"), ("rung", {}, "value")],
)
async def test_with_no_worker_a_tool_sees_the_timers_that_are_due(tool, arguments, member):
    async def rung(client):
        return (await client.call_tool(f"test_jobs_{tool}", arguments)).structured_content[member]

    async with over_stdio(app=jobs.__file__) as client:
        for after in (3600, 0):
            assert await rung(client) == 0
            await client.call_tool("test_jobs_remind", {"payload": {"after": after}})
        async with over_stdio("--read-only", app=jobs.__file__) as reader:
            assert await rung(reader) == 0
        assert await rung(client) == 1
