"""Runs `covey` in forks of one process that has imported everything.

Imports are most of what a cluster's start or a command costs. Each fork is still a process of its
own. TEST_COLD_START=1 turns this off.
"""

import atexit
import ctypes
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from functools import cache
from tempfile import TemporaryFile
from threading import Lock
from types import SimpleNamespace

COVEY = [sys.executable, "-P", "-m", "covey.cli"]
WANTED = sys.platform == "linux" and not os.environ.get("TEST_COLD_START")

_LARGEST_REQUEST = 1 << 17
_STARTING = Lock()


class Forked:
    """As much of `subprocess.Popen` as the tests and `covey dev` use."""

    def __init__(self, news):
        self._news = news
        self.pid = int(news.recv(32))
        self.returncode = None

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            ended = select.poll()
            ended.register(self._news, select.POLLIN)
            if not ended.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired("covey", timeout)
            with self._news:
                self.returncode = int(self._news.recv(32))
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def start(arguments, *, env, stdin, stdout, stderr, inside=None):
    """The streams are open files. It runs in the namespaces of the pid `inside`, if given."""
    with _STARTING:
        server = _server()
    news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        request = json.dumps([arguments, env, os.getcwd(), inside]).encode()
        socket.send_fds(server, [request], [f.fileno() for f in (theirs, stdin, stdout, stderr)])
    return Forked(news)


def run(arguments, *, env, input, timeout, inside=None):
    with TemporaryFile("w+") as stdin, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        stdin.write(input)
        stdin.seek(0)
        process = start(arguments, env=env, stdin=stdin, stdout=out, stderr=err, inside=inside)
        try:
            code = process.wait(timeout)
        finally:
            process.send_signal(signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess([*COVEY, *arguments], code, out.read(), err.read())


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


# The rest runs in the warm process and its forks.


def _serve():
    _load_everything()
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, files, _, _ = socket.recv_fds(requests, _LARGEST_REQUEST, 4)
        if not request:
            return
        if os.fork() == 0:
            try:
                requests.close()
                _attend(*json.loads(request), *files)
            finally:
                os._exit(0)
        for file in files:
            os.close(file)


def _load_everything():
    from covey.schemas.base import adapter
    from covey.schemas.objects.kinds import KINDS

    for name in ("schemas", "common", "bus", "client", "controllers", "agent", "api", "cli"):
        package = importlib.import_module(f"covey.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"covey.{name}."):
            if not module.name.endswith("__main__"):
                with suppress(Exception):  # The fork that needs it will say what is wrong.
                    importlib.import_module(module.name)
    for kind in KINDS.values():
        adapter(kind)
    children = sys.modules["covey.cli.dev.children"]
    children.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": _start_child})
    gc.freeze()


def _attend(arguments, env, cwd, inside, news, *streams):
    """Stand in as the command's parent, to tell the test its pid and exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if inside:
        _enter(inside)
    pid = _fork(arguments, env, cwd, streams)
    os.write(news, b"%d" % pid)
    os.write(news, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _enter(pid):
    spaces = [
        os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("net", "uts", "pid", "mnt")
    ]
    for space in spaces:
        if ctypes.CDLL(None, use_errno=True).setns(space, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class _Child(Forked):
    def __init__(self, pid):
        self.pid, self.returncode = pid, None

    def wait(self, timeout=None):
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, 0 if timeout is None else os.WNOHANG)
            if not pid:
                raise subprocess.TimeoutExpired("covey", timeout)
            self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode


def _start_child(command, **options):
    if list(command[: len(COVEY)]) != COVEY:
        return subprocess.Popen(command, **options)
    with open(os.devnull) as nothing:
        streams = [file.fileno() for file in (nothing, options["stdout"], options["stderr"])]
        arguments = command[len(COVEY) :]
        return _Child(_fork(arguments, options["env"], options["cwd"], streams, own_session=True))


def _fork(arguments, env, cwd, streams, own_session=False):
    if pid := os.fork():
        return pid
    code = 1
    try:
        if own_session:
            os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        # The parent's objects stay referenced and frozen, so none closes a number that is reused.
        gc.freeze()
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.stdin, sys.stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
        sys.argv = ["covey", *arguments]
        sys.modules["covey.cli.main"].main()
    except SystemExit as ending:
        code = ending.code
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code if isinstance(code, int) else 1)


if __name__ == "__main__":
    _serve()
