"""One MCP client on standard input and output, served until it leaves or a signal comes."""

import asyncio
import signal
from contextlib import suppress
from typing import TextIO

from statekernel.threads import run_on_daemon
from statekernel_service.mcp import handshake
from statekernel_service.mcp.scope import ClientScope
from statekernel_service.mcp.tools import Tools


def converse(tools: Tools, client: ClientScope, source: TextIO, sink: TextIO) -> None:
    def run() -> None:
        asyncio.run(_serve(tools, client, source, sink))

    # A read of standard input cannot be cancelled, so a signal must be able to leave it behind.
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        run_on_daemon(run, "statekernel-mcp").result()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


async def _serve(tools: Tools, client: ClientScope, source: TextIO, sink: TextIO) -> None:
    instructions = tools.instructions(client.caller)
    try:
        requests, answers = handshake.answer(source, sink, instructions)

        from anyio import wrap_file
        from mcp.server.stdio import stdio_server

        from statekernel_service.mcp.server import create_server

        server = create_server(
            tools, lambda context: client.for_request(context.meta), instructions
        )
        async with stdio_server(wrap_file(requests), wrap_file(answers)) as streams:
            await server.run(streams[0], streams[1], server.create_initialization_options())
    except* BrokenPipeError:
        pass  # The client left without waiting for an answer.
    finally:
        await tools.stores.close()
