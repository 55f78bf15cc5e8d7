"""A service as users write it."""

from dataclasses import field
from datetime import timedelta
from enum import StrEnum
from typing import Literal

from covey.schemas.base import model
from covey.schemas.manifest.diff import BY_FIELD, IN_PLACE, NO_EFFECT, REPLACES
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE, object_key
from covey.schemas.units import Cores, Duration, FileMode, Size


class Mode(StrEnum):
    REPLICATED = "replicated"
    GLOBAL = "global"


@model
class Resources:
    cpu: Cores = 0
    memory: Size = 0


@model
class Check:
    http: str | None = None
    tcp: bool = False
    command: tuple[str, ...] | None = None
    port: str | None = None
    """May be left out when the task has exactly one port."""
    interval: Duration = timedelta(seconds=2)
    timeout: Duration = timedelta(seconds=1)
    failures: int = 3
    start_period: Duration = timedelta(seconds=30)


@model
class Stop:
    signal: str | None = None
    """Left out, it is the image's STOPSIGNAL, or else SIGTERM."""
    grace: Duration = timedelta(seconds=10)
    delay: Duration = timedelta()


@model
class Port:
    host: int | None = None
    """Left out, the scheduler picks a free one."""
    container: int | None = None
    """On a bridge network, where the container listens. Left out, it is the host port's number."""
    protocol: Literal["tcp", "udp"] = "tcp"
    address: str | None = None
    """Where a container's port is published. Left out, it is the node's address."""


@model
class Network:
    mode: Literal["host", "bridge"] | None = None
    """Left out, it is stored as bridge for a container and as host for a process."""


@model
class ContentUse:
    """A secret or a config, given to the task in one of two ways."""

    name: str
    env: str | None = None
    file: str | None = None
    mode: FileMode | None = None
    """The file's permissions. Left out, they are 0400 for a secret and 0444 for a config."""


@model
class VolumeUse:
    """Either the slot's own volume, by `name`, or a path on the node, by `host`."""

    name: str | None = None
    host: str | None = None
    path: str
    read_only: bool = False


@model
class Capabilities:
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


@model
class Program:
    """One container or process of a task: the main one, or a sidecar."""

    image: str | None = field(default=None, metadata=REPLACES)
    command: tuple[str, ...] = field(default=(), metadata=REPLACES)
    env: dict[str, str] = field(default_factory=dict[str, str], metadata=REPLACES)
    resources: Resources = field(default_factory=Resources, metadata=REPLACES)
    limits: Resources = field(default_factory=Resources, metadata=REPLACES)
    check: Check | None = field(default=None, metadata=IN_PLACE)
    user: str | None = field(default=None, metadata=REPLACES)
    """A name or a number, with an optional `:group`."""
    working_dir: str | None = field(default=None, metadata=REPLACES)
    secrets: tuple[ContentUse, ...] = field(default=(), metadata=REPLACES)
    configs: tuple[ContentUse, ...] = field(default=(), metadata=REPLACES)
    volumes: tuple[VolumeUse, ...] = field(default=(), metadata=REPLACES)
    entrypoint: tuple[str, ...] | None = field(default=None, metadata=REPLACES)
    """Like the rest, only for containers."""
    pull: Literal["if-missing", "always", "never"] = field(default="if-missing", metadata=REPLACES)
    pull_secret: str | None = field(default=None, metadata=REPLACES)
    """A secret that holds `USER:PASSWORD` for the image's registry."""
    read_only: bool = field(default=False, metadata=REPLACES)
    capabilities: Capabilities = field(default_factory=Capabilities, metadata=REPLACES)
    privileged: bool = field(default=False, metadata=REPLACES)

    @property
    def driver(self) -> str:
        return "docker" if self.image else "process"


@model
class TaskTemplate(Program):
    """The main program, its sidecars, and what they share."""

    stop: Stop = field(default_factory=Stop, metadata=IN_PLACE)
    sidecars: dict[str, Program] = field(default_factory=dict[str, Program], metadata=BY_FIELD)
    ports: dict[str, Port] = field(default_factory=dict[str, Port], metadata=REPLACES)
    network: Network = field(default_factory=Network, metadata=REPLACES)
    disk: Size = field(default=0, metadata=REPLACES)
    hostname: str | None = field(default=None, metadata=REPLACES)
    """A container's. Left out, it is `SERVICE-SLOT`, or for a global service the node's name."""

    @property
    def programs(self) -> dict[str | None, Program]:
        """The main program first, under None, and then the sidecars by name."""
        return {None: self, **self.sidecars}

    @property
    def network_mode(self) -> Literal["host", "bridge"]:
        return self.network.mode or ("bridge" if self.image else "host")

    @property
    def volume_names(self) -> frozenset[str]:
        uses = (use for program in self.programs.values() for use in program.volumes)
        return frozenset(use.name for use in uses if use.name)


@model
class PlacementRules:
    constraints: tuple[str, ...] = ()
    spread: tuple[str, ...] = ()
    strategy: Literal["spread", "binpack"] = "spread"
    max_per_node: int | None = None


@model
class RestartPolicy:
    when: Literal["always", "on-failure", "never"] = "always"
    delay: Duration = timedelta(seconds=1)
    max_delay: Duration = timedelta(minutes=1)
    attempts: int | None = None


@model
class DisconnectPolicy:
    policy: Literal["replace", "wait", "fence"] = "replace"
    after: Duration | None = None


@model
class UpdatePolicy:
    parallelism: int = 1
    order: Literal["stop-first", "start-first"] = "stop-first"
    min_healthy: Duration = timedelta(seconds=5)
    deadline: Duration = timedelta(minutes=10)
    canaries: int = 0
    auto_promote: bool = False
    on_failure: Literal["rollback", "halt"] = "rollback"


@model
class Endpoint:
    port: str
    tags: tuple[str, ...] = ()


@model
class RegionOverride:
    name: str
    replicas: int | None = None
    env: dict[str, str] = field(default_factory=dict[str, str])


@model
class MultiRegion:
    max_parallel: int = 0
    """Zero is all regions at once."""
    on_failure: Literal["fail-remaining", "fail-all", "fail-local"] = "fail-remaining"
    bake: Duration = timedelta()
    regions: tuple[RegionOverride, ...]


@model
class ServiceSpec:
    """Each field declares what changing it does to a task. That covers all that is inside it."""

    mode: Mode = field(default=Mode.REPLICATED, metadata=REPLACES)
    replicas: int | None = field(default=None, metadata=NO_EFFECT)
    """None for a global service. Left out, it keeps the live count, or is 1 for a new service."""
    task: TaskTemplate = field(metadata=BY_FIELD)
    endpoints: dict[str, Endpoint] = field(default_factory=dict[str, Endpoint], metadata=IN_PLACE)
    placement: PlacementRules = field(default_factory=PlacementRules, metadata=IN_PLACE)
    """In place only for a task whose node meets the new rules."""
    restart: RestartPolicy = field(default_factory=RestartPolicy, metadata=IN_PLACE)
    disconnect: DisconnectPolicy = field(default_factory=DisconnectPolicy, metadata=REPLACES)
    update: UpdatePolicy = field(default_factory=UpdatePolicy, metadata=IN_PLACE)
    multiregion: MultiRegion | None = field(default=None, metadata=NO_EFFECT)
    """A region's `env` takes effect as part of `task.env`, in that region's versions."""


@model
class ManifestMetadata:
    name: str
    namespace: str = DEFAULT_NAMESPACE
    labels: dict[str, str] = field(default_factory=dict[str, str])

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)


@model
class Manifest:
    api_version: Literal["covey/v1"] = "covey/v1"
    kind: Literal["Service"] = "Service"
    metadata: ManifestMetadata
    spec: ServiceSpec
