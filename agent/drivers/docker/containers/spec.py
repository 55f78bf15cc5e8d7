"""What the Engine is asked to create for a launch."""

import hashlib
import math
import re

from covey.agent.drivers.base import Launch
from covey.agent.drivers.docker.containers.helpers import bind
from covey.agent.drivers.docker.containers.options import host_options, log_config
from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.docker.engine.client import EngineSetup
from covey.agent.drivers.docker.files import OWNER_LABEL, UID_LABEL
from covey.agent.drivers.docker.images.pull import Image
from covey.agent.drivers.docker.images.references import with_tag
from covey.agent.drivers.docker.volumes.mounts import inside, mounts_of
from covey.agent.drivers.shared.limits import CPU_PERIOD, cpu_quota

_INITS = re.compile(r"(/usr)?(/sbin)?/init|(.*/)?(systemd|tini|tini-static|dumb-init)")


def container_name(launch: Launch, owner: str) -> str:
    """Return the same name for one launch, so a repeated request makes no second container."""
    readable = re.sub(r"[^A-Za-z0-9_.-]", "-", launch.name or launch.uid)[:100]
    return f"covey-{readable}-{hashlib.sha256(f'{owner}/{launch.uid}'.encode()).hexdigest()[:10]}"


def program_spec(launch: Launch) -> Json:
    """Return the part of a container's spec that says what runs, and within which limits."""
    program = launch.program
    return {
        "Cmd": launch.command or None,
        # To the Engine, one empty word means no entrypoint, and None means the image's.
        "Entrypoint": None if program.entrypoint is None else program.entrypoint or [""],
        "User": program.user or "",
        "WorkingDir": inside(program.working_dir) if program.working_dir else "",
        "StopSignal": launch.stop.signal or "",
        "StopTimeout": math.ceil(launch.stop.grace.total_seconds()),
        "HostConfig": {
            "NetworkMode": launch.network,
            "Memory": program.limits.memory,
            "MemorySwap": program.limits.memory,
            "CpuPeriod": CPU_PERIOD if program.limits.cpu else 0,
            "CpuQuota": cpu_quota(program.limits.cpu) if program.limits.cpu else 0,
            "ReadonlyRootfs": program.read_only,
            "CapAdd": program.capabilities.add,
            "CapDrop": program.capabilities.drop,
            "Privileged": program.privileged,
        },
    }


def container_spec(
    launch: Launch, image: Image, setup: EngineSetup, owner: str, beside: str | None
) -> Json:
    """Return the whole spec. `beside` is the container whose network and host name it shares."""
    spec, program = program_spec(launch), launch.program
    network = f"container:{beside}" if beside else launch.network
    published: dict[str, list[Json]] = {}
    for port in launch.ports if network == "bridge" else ():
        bindings = published.setdefault(f"{port.container}/{port.protocol}", [])
        bindings.append({"HostIp": port.address, "HostPort": str(port.host)})
    network = launch.engine_network or network
    tag = with_tag(program.image or "")
    hostname = "" if beside else launch.hostname or ""
    mounts = [bind(m.source, m.target, read_only=m.read_only) for m in mounts_of(launch)]
    ownership = {OWNER_LABEL: owner, UID_LABEL: launch.uid}
    spec |= {
        # `docker ps` should show the tag that people know.
        "Image": tag if tag in image.tags else image.build,
        "Hostname": hostname,
        "Env": [f"{name}={value}" for name, value in launch.env.items()],
        "Labels": {**(program.labels or {}), **launch.labels, **ownership},
        "Tty": bool(program.tty),
        "OpenStdin": bool(program.stdin_open),
        "ExposedPorts": {port: {} for port in published},
        "HostConfig": spec["HostConfig"]
        | host_options(launch)
        | ({} if beside else _resolver(launch))
        | {
            "Init": _needs_init(launch, image),
            "NetworkMode": network,
            # On a bridge, the Engine makes the name resolve.
            "ExtraHosts": [f"{hostname}:127.0.0.1"] if hostname and network == "host" else [],
            "PortBindings": published,
            "Mounts": [*mounts, *_network_files(launch)],
            "LogConfig": log_config(program.logging, setup.log_driver),
        },
    }
    if program.image_healthcheck is False:
        spec["Healthcheck"] = {"Test": ["NONE"]}
    return _interactive(spec, launch) if launch.interactive else spec


def _interactive(spec: Json, launch: Launch) -> Json:
    """Open the container's input, and keep its output, which may be a dump, out of the logs."""
    host = {"ConsoleSize": launch.terminal, "LogConfig": {"Type": "none"}}
    streams = {"OpenStdin": True, "StdinOnce": True, "Tty": bool(launch.terminal)}
    return spec | streams | {"HostConfig": spec["HostConfig"] | host}


def program_words(launch: Launch, image: Image) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the entrypoint and the command, as the Engine resolves them."""
    entrypoint = launch.program.entrypoint
    if entrypoint is None:
        words = image.entrypoint
        return () if words == ("",) else words, launch.command or image.command
    return () if entrypoint == ("",) else entrypoint, launch.command


def _needs_init(launch: Launch, image: Image) -> bool:
    """The kernel drops a signal that PID 1 does not handle, so by default only an init is PID 1.

    s6-overlay and systemd need to be, and tini wants to.
    """
    if launch.program.init_process is not None:
        return launch.program.init_process
    entrypoint, command = program_words(launch, image)
    words = entrypoint or command
    return not (words and _INITS.fullmatch(words[0]))


def _resolver(launch: Launch) -> Json:
    if not (lookups := launch.setup and launch.setup.lookups):
        return {}
    settings = {"Dns": lookups.servers, "DnsSearch": lookups.search, "DnsOptions": lookups.options}
    return {name: value for name, value in settings.items() if value}


def _network_files(launch: Launch) -> list[Json]:
    """The mounts of /etc/hosts and the like, but for any that the manifest has its own of."""
    own = {mount.target for mount in mounts_of(launch)}
    files = launch.setup.files.items() if launch.setup else ()
    read_only = launch.program.read_only
    return [bind(source, path, read_only=read_only) for path, source in files if path not in own]
