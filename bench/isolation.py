"""Runs a case in namespaces of its own, where a peer can reach nothing and leave no process.

The network has only loopback, and /run is empty, which hides the machine's Docker Engine.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import psutil

from bench.figures import Figure, Skipped
from bench.options import Options

Case = Callable[[Options], Iterator[Figure]]

_OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount", "--mount-proc"]
# The shell stays as process 1, and collects orphans.
_SETUP = 'ip link set lo up && mount -t tmpfs tmpfs /run && "$@"; exit $?'


def isolated(case: Case, *programs: str, cgroup: str) -> Case:
    """`case` needs `programs`, which leave empty cgroups under the name `cgroup`."""

    def run(options: Options) -> Iterator[Figure]:
        for program in (*programs, "unshare", "nsenter", "ip"):
            if not shutil.which(program):
                raise Skipped(f"`{program}` is not on the PATH")
        if os.geteuid() != 0:
            raise Skipped("making namespaces needs root")
        before = _cgroups(cgroup)
        try:
            yield from _run_inside(case, options)
        finally:
            for path in sorted(_cgroups(cgroup) - before, reverse=True):
                with suppress(OSError):
                    path.rmdir()

    return run


def require_isolation() -> None:
    require_loopback_only()
    if os.getppid() != 1:
        raise RuntimeError("a peer runs only in namespaces of its own; use `python -m bench`")


def require_loopback_only() -> None:
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        raise RuntimeError(f"a peer may have only loopback, and this network has {interfaces}")


def _run_inside(case: Case, options: Options) -> Iterator[Figure]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **pipes) as holder,
    ):
        if not holder.stdout.readline():
            raise Skipped("cannot make a network namespace")
        command = ["nsenter", f"--net=/proc/{holder.pid}/ns/net", *_OWN_PROCESSES]
        command += ["sh", "-c", _SETUP, "sh", sys.executable, "-m", __name__]
        command += [case.__module__, case.__name__, json.dumps(asdict(options))]
        env = {"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder}
        with subprocess.Popen(command, env=env, **pipes) as inside:
            try:
                for line in inside.stdout:
                    yield Figure(**json.loads(line))
            except BaseException:
                with suppress(psutil.Error):
                    for first in psutil.Process(inside.pid).children():
                        first.send_signal(signal.SIGKILL)  # The kernel ends all the others.
                raise
        if inside.returncode:
            raise RuntimeError(f"the case exited with {inside.returncode}")


def _cgroups(name: str) -> set[Path]:
    root = Path("/sys/fs/cgroup")
    tops = [top for pattern in (name, f"*/{name}", f"{name}.slice") for top in root.glob(pattern)]
    return {Path(folder) for top in tops for folder, _, _ in os.walk(top)}


if __name__ == "__main__":
    require_isolation()
    module, function, given = sys.argv[1:]
    for figure in getattr(import_module(module), function)(Options(**json.loads(given))):
        print(json.dumps(asdict(figure)), flush=True)
