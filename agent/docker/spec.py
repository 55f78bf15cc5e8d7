"""What the Engine is asked to create for a launch."""

import hashlib
import math
import posixpath
import re

from ..driver import CONTAINER_TASK_DIR, Launch, Mount
from ..runner.logs import SEGMENT_BYTES, SEGMENTS_KEPT
from .engine import Json
from .files import OWNER_LABEL, UID_LABEL

_LOGS = {"max-size": str(SEGMENT_BYTES), "max-file": str(SEGMENTS_KEPT), "compress": "false"}
_CPU_PERIOD = 100_000
_LEAST_CPU_QUOTA = 1000


def container_name(launch: Launch, owner: str) -> str:
    """Always the same for one launch, so that a repeated request makes no second container."""
    readable = re.sub(r"[^A-Za-z0-9_.-]", "-", launch.name or launch.uid)[:100]
    return f"covey-{readable}-{hashlib.sha256(f'{owner}/{launch.uid}'.encode()).hexdigest()[:10]}"


def container_spec(launch: Launch, owner: str, beside: str | None) -> Json:
    """`beside` is the id of the container whose network it joins."""
    program = launch.program
    network = f"container:{beside}" if beside else launch.network
    published: dict[str, list[Json]] = {}
    for port in launch.ports if network == "bridge" else ():
        bindings = published.setdefault(f"{port.container}/{port.protocol}", [])
        bindings.append({"HostPort": str(port.host)})
    task_directory = Mount(source=launch.directory, target=CONTAINER_TASK_DIR)
    quota = max(round(program.limits.cpu * _CPU_PERIOD), _LEAST_CPU_QUOTA)
    return {
        "Image": program.image,
        "Cmd": launch.command or None,
        # To the Engine, one empty word means no entrypoint, and None means the image's.
        "Entrypoint": None if program.entrypoint is None else program.entrypoint or [""],
        "Env": [f"{name}={value}" for name, value in launch.env.items()],
        "User": program.user or "",
        "WorkingDir": _inside(program.working_dir) if program.working_dir else "",
        "Labels": {OWNER_LABEL: owner, UID_LABEL: launch.uid},
        "ExposedPorts": {port: {} for port in published},
        "StopTimeout": math.ceil(launch.stop.grace.total_seconds()),
        "HostConfig": {
            # The kernel drops a signal for which PID 1 has no handler, so the program is not it.
            "Init": True,
            "NetworkMode": network,
            "PortBindings": published,
            "Mounts": [_bind(mount) for mount in (task_directory, *launch.mounts)],
            "Memory": program.limits.memory,
            "MemorySwap": program.limits.memory,
            "CpuPeriod": _CPU_PERIOD if program.limits.cpu else 0,
            "CpuQuota": quota if program.limits.cpu else 0,
            "ReadonlyRootfs": program.read_only,
            "CapAdd": program.capabilities.add,
            "CapDrop": program.capabilities.drop,
            "Privileged": program.privileged,
            "LogConfig": {"Type": "local", "Config": _LOGS},
        },
    }


def _bind(mount: Mount) -> Json:
    source, target = str(mount.source.absolute()), _inside(mount.target)
    return {"Type": "bind", "Source": source, "Target": target, "ReadOnly": mount.read_only}


def _inside(path: str) -> str:
    return posixpath.normpath(posixpath.join(CONTAINER_TASK_DIR, path))
