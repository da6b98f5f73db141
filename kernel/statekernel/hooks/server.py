"""The hook server: a process with statekernel loaded, which forks for each call to one app's hooks.

It never imports the app, starts a thread or opens storage, so each child begins as a new process
would, with its call's variables, folder and code. It ends when its standard input does.

`statekernel_hook.py` connects to a Unix socket. Once a child says `ACCEPTED`, it sends the call,
its standard error and its folder. The child asks `MAY_I_START` before the handler. Until the caller
has answered `START`, it is free to run the call itself. The exit status and the reply come last.

The caller runs the call itself if no server takes it in time, if the input is large, or if its
Python or `PYTHON…` variables differ. A child has the priority and limits of the server.
"""

import gc
import locale
import marshal
import os
import signal
import socket
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from importlib import import_module
from select import select

import statekernel_hook as stub
from statekernel.hooks.launcher import Launch
from statekernel.hooks.modules import code_of
from statekernel.hooks.rehearsal import rehearse
from statekernel.paths import files

_STANDBY_SECONDS = 1.0
_LOCK = ".lock"
# None of these reads a variable as it is imported.
_PRELOADED = (
    *("dataclasses", "json", "pathlib"),
    "statekernel.core.work.rules",
    "statekernel.drivers.sqlite",
    "statekernel.engine.read_models",
    "statekernel.engine.retention",
    "statekernel_client.database",
    "statekernel_client.outbox",
)


def start(source: str) -> "subprocess.Popen[bytes]":
    """For the app in this file. Closing the process's `stdin`, or exiting, ends it."""
    command = [sys.executable, "-P", "-m", __name__, source]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)


class _Forked(Launch):
    def __init__(self, caller: socket.socket, received: bytes, started: float) -> None:
        super().__init__(received, started=started)
        self._caller, self._has_started = caller, False

    def before_handler(self) -> None:
        with suppress(OSError):
            self._caller.sendall(stub.MAY_I_START)
            self._has_started = self._caller.recv(1) == stub.START
        if not self._has_started:
            os._exit(1)

    def check_time(self) -> None:
        # A host that kills the command means to end the handler.
        if self._has_started and select([self._caller], [], [], 0)[0]:
            os._exit(1)
        super().check_time()

    def finish(self, status: int, reply: bytes) -> None:
        os.closerange(0, 3)  # The host waits for the end of its standard error.
        self._caller.sendall(marshal.dumps((status, reply)))
        self._caller.shutdown(socket.SHUT_WR)


def _answer(caller: socket.socket, identity: str) -> None:
    """Become the process that the caller would have been."""
    caller.sendall(stub.ACCEPTED)
    length, (errors, folder), *_ = socket.recv_fds(caller, stub.LENGTH_BYTES, 2)
    with caller.makefile("rb") as sent:
        call = marshal.loads(sent.read(int.from_bytes(length)))
    app, sys.argv, variables, umask, started, received = call
    os.fchdir(folder)
    os.umask(umask)
    os.dup2(errors, 2)
    os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
    for each in errors, folder, nothing:
        os.close(each)
    for name in os.environb.keys() - variables.keys():
        del os.environb[name]
    os.environb.update(variables.items() - os.environb.items())
    time.tzset()
    with suppress(locale.Error):
        locale.setlocale(locale.LC_CTYPE, "")
    if app == identity == stub.identity(stub.source_in(sys.argv[1:])):
        _Forked(caller, received, started).run(sys.argv[1:])


class _Server:
    def __init__(self, source: str, identity: str, lock: int) -> None:
        self._source, self._identity, self._lock = source, identity, lock
        self._path = stub.socket_path(identity)
        self._code = {name: os.stat(name).st_mtime_ns for name in _own_files()}
        self._listener = socket.socket(socket.AF_UNIX)

    def serve(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        self._listener.bind(self._path)
        try:
            self._listener.listen(socket.SOMAXCONN)
            while self._keep_a_child_ready():
                pass
        finally:
            os.unlink(self._path)

    def _keep_a_child_ready(self) -> bool:
        """Forking ahead of a call takes that time off it. Gives whether to go on."""
        # What is wrong with the file is for a call to report.
        with suppress(Exception), warnings.catch_warnings(action="error"):
            code_of(self._source)
        told, tell = os.pipe()
        if not os.fork():
            try:
                os.close(told)
                self._wait_for_a_call(tell)
            finally:
                os._exit(1)
        os.close(tell)
        with open(told, "rb", 0) as pipe:
            was_taken = bool(pipe.read(1))
            if was_taken:  # The next fork waits until it would not slow this call, or is needed.
                select([0, told, self._listener.fileno()], [], [])
        return was_taken

    def _wait_for_a_call(self, tell: int) -> None:
        os.close(self._lock)
        os.setsid()  # A call goes on if the session that started the server ends.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not select([self._listener], [], [], 0)[0]:
            rehearse()  # A child pays for each page that it is the first to write to.
        if 0 in select([0, self._listener.fileno()], [], [])[0]:
            return
        caller = self._listener.accept()[0]
        self._listener.close()
        if any(os.stat(name).st_mtime_ns != then for name, then in self._code.items()):
            return  # statekernel itself was changed.
        os.write(tell, b"!")
        _answer(caller, self._identity)


def _own_files() -> list[str]:
    own = (module for name, module in sys.modules.items() if name.startswith("statekernel"))
    return [module.__file__ for module in own if module.__file__]


def main(source: str) -> None:
    """Of several for one app, one serves, and the others stand by to take over."""
    identity, folder = stub.identity(source), stub.socket_folder()
    files.make_private_folder(folder)
    if not stub.is_private(folder):
        sys.exit(f"statekernel: hooks will start slowly, as {folder} is not this user's alone")
    os.chdir("/")
    _remove_abandoned(folder)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for module in _PRELOADED:
        import_module(module)
    rehearse()
    gc.freeze()
    with files.locked_name(stub.socket_path(identity) + _LOCK, _is_still_wanted) as lock:
        _Server(os.path.realpath(source), identity, lock).serve()


def _remove_abandoned(folder: str) -> None:
    """The sockets of servers that were killed."""
    for name in os.listdir(folder):
        if name.endswith(_LOCK):
            with suppress(OSError), files.locked_name(path := f"{folder}/{name}", lambda: False):
                os.unlink(path.removesuffix(_LOCK))


def _is_still_wanted() -> bool:
    return not select([0], [], [], _STANDBY_SECONDS)[0]


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, TimeoutError):
        main(sys.argv[1])
