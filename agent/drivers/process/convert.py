"""Converts between the driver's types and the runner's messages."""

import os
import signal
from collections.abc import Mapping

from covey.agent.drivers.base import DEFAULT_PATH, End, Launch, Mount, Observation
from covey.agent.drivers.process.runner.isolation.directory import Link
from covey.agent.drivers.process.runner.isolation.resolver import RESOLV_CONF
from covey.agent.drivers.process.runner.state import Message, ProcessRun
from covey.agent.drivers.shared.commands import describe_exit, exit_code
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import Stop
from covey.schemas.objects.task import Cause

_INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR"}
)
_PERSONAL = frozenset({"HOME", "USER", "LOGNAME", "TMPDIR"})


def base_environment(own: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that a task inherits. It is an allow list, so no credential passes."""
    kept = {name: own[name] for name in own if name in _INHERITED or name.startswith("LC_")}
    return {"PATH": DEFAULT_PATH, "HOME": os.path.expanduser("~"), "LANG": "C.UTF-8"} | kept


def start_request(
    launch: Launch, base: Mapping[str, str], *, best_effort: bool, can_mount: bool
) -> Message:
    return stop_rule(launch.stop) | {
        "command": launch.command,
        "env": environment(launch, base),
        "cwd": str(launch.directory.absolute()),
        "leased": launch.leased,
        "user": launch.program.user,
        "working_dir": launch.program.working_dir,
        "limits": limits_of(launch.program),
        "links": [link_of(mount, can_mount=can_mount) for mount in launch.mounts],
        "resolv_conf": _resolv_conf(launch),
        "best_effort": best_effort,
        "interactive": launch.interactive,
        "terminal": launch.terminal,
    }


def _resolv_conf(launch: Launch) -> str | None:
    source = launch.setup and launch.setup.files.get(RESOLV_CONF)
    return str(source) if source else None


def environment(launch: Launch, base: Mapping[str, str]) -> dict[str, str]:
    withheld = _PERSONAL if launch.program.user else ()
    return {name: base[name] for name in base if name not in withheld} | launch.env


def limits_of(program: Program) -> dict[str, float]:
    """Return the program's limits by cgroup controller."""
    limits = {"cpu": program.limits.cpu, "memory": program.limits.memory}
    return {controller: amount for controller, amount in limits.items() if amount}


def link_of(mount: Mount, *, can_mount: bool) -> Link:
    # A secret or config is the task's own copy, so writing to it harms nothing else.
    is_file = mount.own and mount.source.is_file()
    read_only = can_mount if mount.unpacked else mount.read_only and not is_file
    for_user = mount.own and not (mount.unpacked or mount.owner)
    return Link(str(mount.source.absolute()), mount.target, for_user, read_only)


def stop_rule(stop: Stop) -> Message:
    return {"signal": _signal_number(stop.signal or ""), "grace": stop.grace.total_seconds()}


def _signal_number(text: str) -> int:
    """For a name such as SIGINT or SIGRTMIN+3. A manifest can name one that this system lacks."""
    name = text.rstrip("+-0123456789") if text.startswith("SIGRT") else text
    if name not in signal.Signals.__members__:
        return int(signal.SIGTERM)
    return signal.Signals[name] + int(text.removeprefix(name) or 0)


def observation(run: ProcessRun) -> Observation:
    status = run.status
    reason = run.error if status is None else describe_exit(status)
    return Observation(
        pid=run.pid,
        started=run.started,
        end=End(run.end) if run.end else None,
        gone=run.gone,
        exit_code=None if status is None else exit_code(status),
        reason=f"ran out of memory ({reason})" if run.oom else reason,
        lasted=run.lasted,
        cause=Cause.OUT_OF_MEMORY if run.oom else Cause.NODE if run.node_fault else None,
        warning=run.warning,
    )
