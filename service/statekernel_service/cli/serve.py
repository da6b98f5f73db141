"""`statekernel serve`."""

from typing import Annotated

from typer import Argument, Option

from statekernel_service.loading import load_definitions


def serve(
    modules: Annotated[list[str], Argument(help="file.py or package.module; :NAME picks one.")],
    port: Annotated[
        int | None, Option(min=0, max=65535, help="0 picks a free one.", show_default="7457")
    ] = None,
    host: Annotated[str, Option(help="The address to bind.")] = "127.0.0.1",
    uds: Annotated[
        str | None, Option(metavar="PATH", help="A Unix socket, in place of TCP or beside --port.")
    ] = None,
    store: Annotated[
        str | None, Option(metavar="URL", help="Storage other than SQLite in the state root.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A Host to accept besides loopback.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="Another origin whose pages may call.")
    ] = None,
) -> None:
    """Serve the definitions in some modules over HTTP and SSE."""
    from statekernel_service import worker  # FastAPI is slow to import, and only this needs it.

    options = worker.Options(
        host=host,
        port=port,
        uds=uds,
        store=store,
        allow_hosts=allow_host or [],
        allow_origins=allow_origin or [],
    )
    worker.serve(load_definitions(modules), options)
