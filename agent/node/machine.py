"""What an agent says about its machine when it joins."""

import os
import platform
import shutil
from urllib.parse import urlsplit

import psutil

from covey.agent.node.ports import source_address
from covey.agent.settings import AgentSettings, parse_labels
from covey.schemas import CoveyError
from covey.schemas.manifest.capabilities import Feature, Permission, parse_allows
from covey.schemas.objects.node import Capacity
from covey.schemas.protocol import NodeInfo

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def describe_machine(settings: AgentSettings) -> NodeInfo:
    """Return the node's description, except for what only the drivers can tell."""
    cpu, memory, disk = settings.node_cpu, settings.node_memory, settings.node_disk
    machine = platform.machine().lower()
    allows = parse_allows(settings.allow)
    runs_processes = any(grant.partition(":")[0] == Permission.PROCESS for grant in allows)
    return NodeInfo(
        address=settings.node_address or _address_towards(settings.nats_url),
        capacity=Capacity(
            cpu=(os.cpu_count() or 1) if cpu is None else cpu,
            memory=psutil.virtual_memory().total if memory is None else memory,
            disk=shutil.disk_usage(settings.agent_dir).total if disk is None else disk,
        ),
        arch=_ARCHITECTURES.get(machine, machine),
        os=platform.system().lower(),
        drivers=("process",) if runs_processes else (),
        allows=tuple(sorted(allows)),
        best_effort=settings.best_effort,
        prepares=True,
        features=tuple(map(str, Feature)),
        labels=parse_labels(settings.node_labels),
    )


def outbound_address(settings: AgentSettings) -> str | None:
    try:
        return _address_towards(settings.nats_url)
    except CoveyError:
        return None


def _address_towards(nats_urls: str) -> str:
    url = nats_urls.split(",")[0].strip()
    try:
        return source_address(urlsplit(url if "://" in url else f"nats://{url}").hostname, 4222)
    except (OSError, ValueError) as error:
        raise CoveyError(f"cannot tell this node's address ({error}); give --address") from error
