"""Limits on a task's CPU and memory, by cgroups v1 or v2. Only cgroups made here are changed."""

import errno
import os
import re
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from covey.agent.drivers.process.runner.isolation.mounts import unescape
from covey.agent.drivers.shared.limits import CPU_PERIOD, cpu_quota

CONTROLLERS = ("cpu", "memory")

_BOOTED_WITH_SYSTEMD = Path("/run/systemd/system")
_PROPERTIES = (f"Delegate={' '.join(CONTROLLERS)}", "TasksMax=infinity")
_SEARCH_PATH = "/usr/bin:/bin:/run/current-system/sw/bin"


class CgroupParent(NamedTuple):
    """A cgroup under which a controller can be used."""

    directory: Path
    version: int


def find_parents(
    wanted: Iterable[str], process: Path = Path("/proc/self")
) -> dict[str, CgroupParent]:
    """Return a parent for each of the wanted controllers that this process can use."""
    own = _own_cgroups(process)
    parents = {name: CgroupParent(own[name][0], 1) for name in wanted if name in own}
    parents = {name: parent for name, parent in parents.items() if _writable(parent.directory)}
    # A v2 cgroup with processes cannot pass controllers down, so one above ours has to. And a
    # process is in only one v2 cgroup, so the controllers must share it.
    offers = [
        (directory, set(wanted) & set(_read(directory / "cgroup.subtree_control").split()))
        for directory in own.get("", ())
        if _writable(directory)
    ]
    if offers:
        directory, names = max(offers, key=lambda offer: len(offer[1]))
        parents |= {name: CgroupParent(directory, 2) for name in names}
    return parents


def unified_cgroup(process: Path) -> list[Path]:
    """The process's v2 cgroup and then those above it, if v2 is mounted."""
    return _own_cgroups(process).get("", [])


def controllers_of(directory: Path) -> set[str]:
    return set(_read(directory / "cgroup.controllers").split())


def _own_cgroups(process: Path) -> dict[str, list[Path]]:
    """The process's cgroup and then those above it, by v1 controller. v2's name is empty."""
    rows = (line.split(":", 2) for line in _read(process / "cgroup").splitlines())
    paths = {name: Path(path) for _, names, path in rows for name in names.split(",")}
    found: dict[str, list[Path]] = {}
    for line in _read(process / "mountinfo").splitlines():
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        names = {"cgroup": system[-1].split(","), "cgroup2": [""]}.get(system[0], ())
        for name in paths.keys() & names:
            root, point = (Path(unescape(field)) for field in mount[3:5])
            if paths[name].is_relative_to(root) and ".." not in paths[name].parts:
                inner = paths[name].relative_to(root)
                found[name] = [point / level for level in (inner, *inner.parents)]
    return found


class Cgroups:
    """One program's cgroups. They are named before they are made, so a record can come first."""

    def __init__(
        self, name: str, limits: dict[str, float], parents: dict[str, CgroupParent]
    ) -> None:
        self._name, self._limits, self._parents = name, limits, parents
        used = (parents[controller] for controller in limits if controller in parents)
        self.directories = tuple(dict.fromkeys(str(each.directory / name) for each in used))

    def create(self) -> tuple[tuple[str, ...], list[str]]:
        """Return the cgroups to join, and a warning for each limit that is not enforced."""
        made: dict[str, None] = {}
        warnings: list[str] = []
        for controller, amount in self._limits.items():
            if not (parent := self._parents.get(controller)):
                warnings.append(unenforced(controller))
                continue
            directory = parent.directory / self._name
            try:
                directory.mkdir(exist_ok=True)
                _set_limit(directory, parent.version, controller, amount)
                made[str(directory)] = None
            except OSError as error:
                warnings.append(
                    unenforced(controller, f"cannot set it in {directory}: {error.strerror}")
                )
        return tuple(made), warnings


def unenforced(controller: str, why: str = "") -> str:
    why = why or f"the agent has no {controller} cgroup to write to"
    return f"the {controller} limit is not enforced: {why}"


def _set_limit(directory: Path, version: int, controller: str, amount: float) -> None:
    if controller == "cpu":
        quota = cpu_quota(amount)
        if version == 1:
            (directory / "cpu.cfs_period_us").write_text(str(CPU_PERIOD))
            (directory / "cpu.cfs_quota_us").write_text(str(quota))
        else:
            (directory / "cpu.max").write_text(f"{quota} {CPU_PERIOD}")
        return
    size = str(int(amount))
    (directory / ("memory.limit_in_bytes" if version == 1 else "memory.max")).write_text(size)
    swap, most = ("memory.memsw.limit_in_bytes", size) if version == 1 else ("memory.swap.max", "0")
    with suppress(OSError):  # Not every kernel accounts for swap.
        (directory / swap).write_text(most)


def join(directory: str) -> None:
    Path(directory, "cgroup.procs").write_bytes(b"0")


def killed_for_memory(directories: Iterable[str]) -> bool:
    names = ("memory.oom_control", "memory.events")
    counts = (_read(Path(directory, name)) for directory in directories for name in names)
    return any(re.search(r"^oom_kill [1-9]", text, re.MULTILINE) for text in counts)


def remove(directories: Iterable[str]) -> bool:
    """Remove cgroups. If one still has processes, kill them as the task's and return False."""
    removed = True
    for directory in directories:
        try:
            os.rmdir(directory)
        except OSError as error:
            if error.errno == errno.EBUSY:
                removed = False
                # One in another pid namespace is listed as 0.
                for pid in filter(None, map(int, _read(Path(directory, "cgroup.procs")).split())):
                    with suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
    return removed


def _writable(directory: Path) -> bool:
    return os.access(directory, os.W_OK) and os.access(directory / "cgroup.procs", os.W_OK)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def set_up_parents() -> dict[str, CgroupParent]:
    """Return where the runner makes its tasks' cgroups, by controller.

    Under systemd with cgroup v2, the runner first moves into a scope unit of its own, since systemd
    switches a controller off in any cgroup that it has not delegated. The agent's unit will not do:
    once that passes controllers down, the kernel lets no process into it, and systemd could not
    start the agent again while tasks ran.
    """
    parents, own = find_parents(CONTROLLERS), unified_cgroup(Path("/proc/self"))
    if not (own and _BOOTED_WITH_SYSTEMD.is_dir() and controllers_of(own[-1])):
        return parents
    parents = {name: parent for name, parent in parents.items() if parent.version == 1}
    try:
        return parents | _move_to_scope(own[0])
    except OSError as error:
        with suppress(OSError):
            print(f"cannot get a cgroup from systemd, so limits are off: {error}", flush=True)
        return parents


def _move_to_scope(own: Path) -> dict[str, CgroupParent]:
    """A scope needs a process from the start, so `cat` holds it until the runner has moved in."""
    uid = os.geteuid()
    if uid and f"user@{uid}.service" not in own.parts:
        raise PermissionError("the agent is neither root nor under its user's own systemd")
    command = ["systemd-run", "--user" if uid else "--system", "--scope", "--quiet", "--collect"]
    command += [f"--unit=covey-tasks-{os.urandom(4).hex()}", "--description=Covey's tasks"]
    command += [*(f"--property={each}" for each in _PROPERTIES), "cat"]
    env = {"PATH": _SEARCH_PATH, "XDG_RUNTIME_DIR": f"/run/user/{uid}"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, bufsize=0) as holder:
        assert holder.stdin and holder.stdout
        holder.stdin.write(b".")
        if not holder.stdout.read(1):
            raise ChildProcessError("systemd-run failed")
        scope = unified_cgroup(Path(f"/proc/{holder.pid}"))[0]
        # A cgroup that passes controllers down can hold no process itself.
        (scope / "runner").mkdir()
        join(str(scope / "runner"))
    names = sorted(controllers_of(scope).intersection(CONTROLLERS))
    (scope / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in names))
    return dict.fromkeys(names, CgroupParent(scope, 2))
