"""`statekernel serve`."""

import logging
import os
from typing import Annotated

from typer import Exit, Option

from statekernel import InvalidInput, StateError
from statekernel.core.work.actions import DEFAULT_LEASE
from statekernel_service import logs
from statekernel_service.catalog.kits import with_kits
from statekernel_service.catalog.loading import load_definitions, load_handlers
from statekernel_service.cli.failures import exit_code
from statekernel_service.cli.options import Kits, Modules
from statekernel_service.logs import LogFormat, LogLevel
from statekernel_service.worker import systemd
from statekernel_service.worker.options import DEFAULT_EFFECT_THREADS, Options, check_origins


def _positive(seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < float("inf"):
        raise InvalidInput("--idle-exit takes a number of seconds above 0")
    return seconds


def _lease(seconds: float) -> float:
    if not 0.1 <= seconds <= 86_400:
        raise InvalidInput("--effect-lease takes a number of seconds from 0.1 to 86400")
    return seconds


def _servable(folder: str | None) -> str | None:
    if folder is None:
        return None
    from statekernel_service.workbench.files import check_servable  # Starlette is slow to import.

    check_servable(folder)
    return os.path.abspath(folder)


def _origins(origins: list[str] | None) -> list[str] | None:
    return origins and check_origins(origins, "--allow-origin")


Static = Annotated[
    str | None,
    Option(metavar="DIR", callback=_servable, help="Serve this folder's files at /, to anyone."),
]
AllowOrigin = Annotated[
    list[str] | None,
    Option(metavar="ORIGIN", callback=_origins, help="Another origin whose pages may call."),
]
IdleExit = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        callback=_positive,
        help="Stop after this long with no request, no subscriber and no work to do.",
    ),
]


def serve(
    modules: Modules = None,
    kits: Kits = None,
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
    allow_origin: AllowOrigin = None,
    static: Static = None,
    reload: Annotated[bool, Option("--reload", help="Restart when the code changes.")] = False,
    idle_exit: IdleExit = None,
    effect_threads: Annotated[
        int, Option(min=1, metavar="N", help="How many effect handlers may run at once.")
    ] = DEFAULT_EFFECT_THREADS,
    effect_lease: Annotated[
        float,
        Option(metavar="SECONDS", callback=_lease, help="How long a dead worker holds an effect."),
    ] = DEFAULT_LEASE,
    log_format: Annotated[LogFormat, Option(help="How records are written.")] = "text",
    log_level: Annotated[LogLevel, Option(help="The least level to write.")] = "warning",
) -> None:
    """Serve kits, and the definitions and handlers in some modules, over HTTP and SSE.

    Sockets passed in LISTEN_FDS take the place of --host, --port and --uds.

    --reload watches the .py files in a served file's folder, or in a served module's top package.
    /healthz and /metrics do not delay --idle-exit. Both options lose states held in memory.

    Other users can see a password in --store, so put such a URL in STATEKERNEL_URL.
    """
    options = Options(
        host=host,
        port=port,
        uds=uds,
        store=store,
        allow_hosts=allow_host or [],
        allow_origins=allow_origin or [],
        static=static,
        idle_exit=idle_exit,
        effect_threads=effect_threads,
        effect_lease=effect_lease,
        log_format=log_format,
        log_level=log_level,
    )
    logs.configure(log_format, log_level)
    try:
        modules = with_kits(modules, kits)
        # FastAPI and watchfiles are slow to import, and no other command needs them.
        if reload:
            from statekernel_service.worker.reloading import supervise

            supervise(modules, options)
        else:
            from statekernel_service.worker.serve import serve as run_worker

            definitions, handlers = load_definitions(modules), load_handlers(modules)
            run_worker(definitions, options, systemd.passed_descriptors(), handlers=handlers)
    except StateError as error:
        if log_format == "text":
            raise
        logs.report(logging.ERROR, "start_failed", error.message, code=error.code)
        raise Exit(exit_code(error)) from None
