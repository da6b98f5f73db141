"""`statekernel service install | uninstall | status`. None of them touches the state."""

import os
import re
import sys
from typing import Annotated, Literal

from typer import Exit, Option, Typer

from statekernel import InvalidInput
from statekernel.backends.connect import configured_target
from statekernel.paths.locations import setting
from statekernel_service.catalog.kits import names_a_kit, with_kits
from statekernel_service.catalog.loading import load_definitions, names_a_file
from statekernel_service.cli.commands.serve import AllowOrigin, IdleExit, Static
from statekernel_service.cli.options import Json, Kits, Modules
from statekernel_service.cli.output import print_json
from statekernel_service.install.installers import Launch, Launchd, Systemd, installed, same_service
from statekernel_service.logs import LogFormat
from statekernel_service.worker.options import DEFAULT_PORT

_SYSTEM_PATH = ("/usr/bin", "/bin", "/usr/sbin", "/sbin")

service_app = Typer(no_args_is_help=True, help="Run the worker under systemd or launchd.")

Name = Annotated[str | None, Option(help="Tells several services apart: statekernel-NAME.")]
Kind = Annotated[Literal["systemd", "launchd"] | None, Option(show_default="this system's")]
FilesOnly = Annotated[bool, Option("--files-only", help="Do not call the service manager.")]


def _manager(kind: str | None, name: str | None) -> Systemd | Launchd:
    if name is not None and not re.fullmatch("[A-Za-z0-9._-]{1,64}", name):
        raise InvalidInput("--name takes 1 to 64 letters, digits, dots, dashes and underscores")
    is_launchd = kind == "launchd" if kind else sys.platform == "darwin"
    return (Launchd if is_launchd else Systemd)(f"statekernel-{name}" if name else "statekernel")


@service_app.command()
def install(
    modules: Modules = None,
    kits: Kits = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    socket: Annotated[bool, Option("--socket", help="Start at the first connection.")] = False,
    idle_exit: IdleExit = None,
    static: Static = None,
    allow_origin: AllowOrigin = None,
    log_format: LogFormat = "text",
    name: Name = None,
    manager: Kind = None,
    files_only: FilesOnly = False,
    show: Annotated[bool, Option("--print", help="Print the files and change nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Replace a service that differs.")] = False,
) -> None:
    """Serve some modules or kits now and at every login.

    Under systemd, secret variables go in ~/.config/statekernel/statekernel.env, or with --name in
    statekernel-NAME.env. The unit limits system calls and privileges, but not file access.
    """
    chosen = _manager(manager, name)
    if socket and port == 0:
        raise InvalidInput("--socket needs a fixed --port")
    if idle_exit and not socket:
        raise InvalidInput("--idle-exit needs --socket, or nothing would start the worker again")
    options = ["--port", str(port), "--log-format", log_format, "--log-level", "info"]
    options += ["--idle-exit", str(idle_exit)] if idle_exit else []
    options += ["--static", static] if static else []
    options += [word for origin in allow_origin or () for word in ("--allow-origin", origin)]
    wanted = chosen.render(_launch(with_kits(modules, kits), options, port if socket else None))
    for variable in filter(setting, ("STATEKERNEL_TOKEN", "STATEKERNEL_URL")):
        print(f"{variable} can be a secret, so the service is not given it", file=sys.stderr)
    if show:
        for path, text in wanted.items():
            print(f"# {path}", file=sys.stderr, flush=True)
            print(text, end="", flush=True)
        return
    store = configured_target(None)
    if store is not None and not store.is_worker and store.scheme not in ("sqlite", "memory"):
        chosen.check_has_url()
    present = {path: path.read_text("utf-8", "replace") for path in installed(chosen)}
    if present and not same_service(present, wanted) and not force:
        raise InvalidInput(
            f"{chosen.paths[-1]} is another service; replace it with --force, or choose a --name"
        )
    if present and not files_only:
        chosen.stop()
    for path in present.keys() - wanted.keys():
        path.unlink()
    for path, text in wanted.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        print(f"wrote {path}")
    if not files_only:
        chosen.start()


def _launch(modules: list[str], options: list[str], socket_port: int | None) -> Launch:
    """Resolve here all that depends on this shell, as the manager will have none of it."""
    from statekernel_service.catalog.catalog import shared_root  # The engine is slow to import.

    environment = {"STATEKERNEL_STATE_ROOT": shared_root(load_definitions(modules)).path}
    if search := os.environ.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search.split(os.pathsep)))
    if scratch := setting("STATEKERNEL_SCRATCH_ROOT"):
        environment["STATEKERNEL_SCRATCH_ROOT"] = scratch
    # A manager's own PATH has neither Homebrew nor anything that a shell's profile adds.
    programs = [*os.get_exec_path(), os.path.dirname(sys.executable), *_SYSTEM_PATH]
    usable = (each for each in programs if os.path.isabs(each) and each.isprintable())
    environment["PATH"] = os.pathsep.join(dict.fromkeys(usable))
    references = [os.path.abspath(each) if names_a_file(each) else each for each in modules]
    command = [sys.executable, "-P", "-m", "statekernel_service", "serve", *references, *options]
    anywhere = all(names_a_file(each) or names_a_kit(each) for each in modules)
    folder = os.path.expanduser("~") if anywhere else os.getcwd()
    return Launch(command, folder, environment, socket_port)


@service_app.command()
def uninstall(name: Name = None, manager: Kind = None, files_only: FilesOnly = False) -> None:
    """Stop the service and remove its files. The state stays."""
    chosen = _manager(manager, name)
    if not (present := installed(chosen)):
        print("not installed")
        return
    if not files_only:
        chosen.stop()
    for path in present:
        path.unlink()
        print(f"removed {path}")
    if not files_only:
        chosen.refresh()


@service_app.command()
def status(
    name: Name = None,
    manager: Kind = None,
    as_json: Json = False,
) -> None:
    """Say what the manager knows. Exit 1 unless the worker runs or its socket listens."""
    chosen = _manager(manager, name)
    paths = [str(path) for path in installed(chosen)]
    state = chosen.state() if paths else "not installed"
    if as_json:
        print_json({"state": state, "files": paths})
    else:
        print(state, *paths, sep="\n  ")
    raise Exit(int(state not in ("running", "listening")))
