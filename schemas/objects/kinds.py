"""The registry: every kind of stored object, each described once.

The store's rules, the API's routes, the event feed, the client, the command line, backups and the
dashboard's lists all follow from it. docs/internals/extending.md shows how to add a kind.
"""

from collections.abc import Iterable, Set
from dataclasses import Field, fields
from typing import Any, ClassVar, Protocol, TypeVar

from covey.schemas.base import API_VERSION, to_data
from covey.schemas.manifest.models.content import ConfigManifest, SecretManifest
from covey.schemas.manifest.models.job import JobManifest
from covey.schemas.manifest.models.service import Manifest
from covey.schemas.names import check_generated_name, check_node_name
from covey.schemas.objects.deployment import Deployment
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.job import Job
from covey.schemas.objects.kind_info import (
    API,
    Access,
    AnyManifest,
    Column,
    KindInfo,
    Ownership,
    Resource,
    written_by_users,
)
from covey.schemas.objects.metadata import Metadata
from covey.schemas.objects.network import NetworkPlan, NodeSubnet, ServiceAddress
from covey.schemas.objects.node import Node, RemovedNode
from covey.schemas.objects.receipts import ReceiptCall
from covey.schemas.objects.region import Region
from covey.schemas.objects.run import Run
from covey.schemas.objects.secrets import Config, ContentRevision, HeldKeys, Secret
from covey.schemas.objects.service import ImagePins, Service, ServiceVersion
from covey.schemas.objects.stack import Stack
from covey.schemas.objects.strangers import Strangers
from covey.schemas.objects.task import Task
from covey.schemas.objects.token import Token
from covey.schemas.objects.volume import RemovedVolume, Volume
from covey.schemas.objects.volume_inventory import RollCall


class Stored(Protocol):
    """An object of any kind in `REGISTRY`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def metadata(self) -> Metadata: ...


Kind = type[Stored]
S = TypeVar("S", bound=Stored)

_ORCHESTRATORS = {"replicated-orchestrator", "global-orchestrator", "job-orchestrator"}
_WATCHER, _DISPATCHER, _REAPER = {"deployment-watcher"}, {"dispatcher"}, {"reaper"}
_ALLOCATOR = {"allocator"}
_BEGIN_ROLLOUTS = {API, *_WATCHER}
_JOBS = {"job-orchestrator"}
_BEGIN_RUNS = {API, "cron", *_WATCHER, *_DISPATCHER}
_MAKE_VERSIONS = {*_BEGIN_ROLLOUTS, *_JOBS, *_DISPATCHER}
_NOBODY = frozenset[str]()


def _whole(kind: Kind, writers: Set[str]) -> dict[str, Set[str]]:
    return {part.name: writers for part in fields(kind)}


def _immutable(kind: Kind, create: Set[str], delete: Set[str]) -> Ownership:
    return Ownership(_whole(kind, create), {}, delete)


def _dispatchers_record(kind: Kind, delete: Set[str] = _NOBODY) -> KindInfo:
    return KindInfo(kind, Ownership(_whole(kind, _DISPATCHER), {"spec": _DISPATCHER}, delete))


def _allocated(kind: Kind) -> Ownership:
    return Ownership(_whole(kind, _ALLOCATOR), {"spec": _ALLOCATOR}, _ALLOCATOR)


_SERVICE_PARTS: dict[str, Set[str]] = dict.fromkeys(
    ("metadata", "spec", "rollout"), _BEGIN_ROLLOUTS
)
_JOB_PARTS: dict[str, Set[str]] = {part: {API} for part in ("metadata", "spec", "control")}
_SECRET_COLUMNS = (
    Column("GENERATION", "metadata.generation"),
    Column("CHANGED", "spec.updatedAt", age=True),
    Column("REVISION", "spec.revision", wide=True),
)

REGISTRY: tuple[KindInfo, ...] = (
    Resource(
        Service,
        Ownership(_SERVICE_PARTS, _SERVICE_PARTS | {"status": {"status"}}, _BEGIN_ROLLOUTS),
        plural="services",
        short_names=("svc",),
        write=Access.DEPLOY,
        manifest=Manifest,
        owner=True,
    ),
    KindInfo(ServiceVersion, _immutable(ServiceVersion, _MAKE_VERSIONS, _REAPER)),
    KindInfo(ImagePins, _immutable(ImagePins, _MAKE_VERSIONS, _REAPER)),
    Resource(
        Task,
        Ownership(
            # The dispatcher makes and deletes tasks only to follow a node's receipts.
            create=_whole(Task, _DISPATCHER)
            | dict.fromkeys(("metadata", "spec"), _ORCHESTRATORS | _DISPATCHER),
            update={"spec": _ORCHESTRATORS, "placement": {"scheduler"}, "status": {"scheduler"}},
            handover=("placement", {"spec": _ORCHESTRATORS, "status": _DISPATCHER}),
            delete=_REAPER | _DISPATCHER,
        ),
        plural="tasks",
        check_name=check_generated_name,
    ),
    Resource(
        Node,
        Ownership(
            create={"metadata": _DISPATCHER, "status": _DISPATCHER},
            update={"metadata": {API}, "spec": {API}, "status": _DISPATCHER},
            delete={API},
        ),
        plural="nodes",
        namespaced=False,
        write=Access.ADMIN,
        check_name=check_node_name,
    ),
    Resource(
        Deployment,
        Ownership(
            create=_whole(Deployment, _BEGIN_ROLLOUTS),
            update={"metadata": _WATCHER, "spec": _BEGIN_ROLLOUTS, "status": _WATCHER},
            delete=_REAPER,
        ),
        plural="deployments",
        short_names=("deploy",),
        columns=(
            Column("SERVICE", "spec.service"),
            Column("VERSION", "spec.version"),
            Column("STATE", "status.state"),
            Column("REASON", "status.reason"),
        ),
        check_name=check_generated_name,
    ),
    Resource(
        Job,
        Ownership(_JOB_PARTS, _JOB_PARTS | {"cursor": {"cron"}, "status": _JOBS}, {API}),
        plural="jobs",
        write=Access.DEPLOY,
        manifest=JobManifest,
        owner=True,
        columns=(
            Column("SCHEDULE", "spec.schedule.cron"),
            Column("ACTIVE", "status.active"),
            Column("LAST RUN", "status.lastRun.state"),
            Column("LAST SUCCESS", "status.lastSuccess.finishedAt", age=True),
        ),
    ),
    Resource(
        Run,
        Ownership(
            create={"metadata": _BEGIN_RUNS, "spec": _BEGIN_RUNS},
            update={"spec": {API}, "status": _JOBS},
            delete=_REAPER,
        ),
        plural="runs",
        owner=True,
        columns=(
            Column("JOB", "spec.job"),
            Column("TRIGGER", "spec.trigger"),
            Column("STATE", "status.state"),
            Column("REASON", "status.reason"),
        ),
        check_name=check_generated_name,
    ),
    _dispatchers_record(ReceiptCall),
    Resource(
        Stack,
        written_by_users(),
        plural="stacks",
        write=Access.DEPLOY,
        columns=(Column("GENERATION", "metadata.generation"), Column("BY", "metadata.changedBy")),
    ),
    KindInfo(RemovedNode, _immutable(RemovedNode, {API}, _NOBODY)),
    KindInfo(Sweep, _immutable(Sweep, {API}, _REAPER)),
    Resource(
        Region,
        written_by_users(status="deployment-watcher"),
        plural="regions",
        namespaced=False,
        write=Access.ADMIN,
        columns=(Column("REACHABLE", "status.reachable"), Column("ADDRESS", "spec.address")),
    ),
    KindInfo(
        Federation,
        Ownership(
            _whole(Federation, _BEGIN_ROLLOUTS), _whole(Federation, _BEGIN_ROLLOUTS), _NOBODY
        ),
    ),
    Resource(
        Secret,
        written_by_users(),
        plural="secrets",
        write=Access.DEPLOY,
        manifest=SecretManifest,
        columns=_SECRET_COLUMNS,
    ),
    Resource(
        Config,
        written_by_users(),
        plural="configs",
        write=Access.DEPLOY,
        manifest=ConfigManifest,
        columns=_SECRET_COLUMNS,
    ),
    KindInfo(
        ContentRevision,
        Ownership(_whole(ContentRevision, {API}), {"spec": _BEGIN_ROLLOUTS | _JOBS}, _REAPER),
    ),
    _dispatchers_record(HeldKeys),
    Resource(
        Volume,
        Ownership(
            _whole(Volume, {"scheduler", *_DISPATCHER, *_ORCHESTRATORS}),
            {"spec": {"scheduler", *_DISPATCHER}},
            {API, *_DISPATCHER},
        ),
        plural="volumes",
        write=Access.DEPLOY,
        columns=(
            Column("SERVICE", "spec.service"),
            Column("SLOT", "spec.slot"),
            Column("VOLUME", "spec.name"),
            Column("SHARED", "spec.shared"),
            Column("NODE", "spec.node"),
        ),
        check_name=check_generated_name,
    ),
    KindInfo(RemovedVolume, _immutable(RemovedVolume, {API, *_DISPATCHER}, _DISPATCHER)),
    _dispatchers_record(RollCall),
    _dispatchers_record(Strangers, delete=_DISPATCHER),
    KindInfo(Token, _immutable(Token, {API}, {API})),
    KindInfo(NetworkPlan, _allocated(NetworkPlan)),
    Resource(
        NodeSubnet,
        _allocated(NodeSubnet),
        plural="subnets",
        short_names=("subnet",),
        namespaced=False,
        columns=(Column("SUBNET", "spec.subnet"),),
        check_name=check_node_name,
    ),
    Resource(
        ServiceAddress,
        _allocated(ServiceAddress),
        plural="addresses",
        short_names=("address",),
        columns=(Column("ADDRESS", "spec.address"),),
    ),
)

KINDS: dict[str, Kind] = {info.model.__name__: info.model for info in REGISTRY}
OWNERSHIP: dict[Kind, Ownership] = {info.model: info.ownership for info in REGISTRY}
OWNERS: dict[str, Kind] = {info.model.__name__: info.model for info in REGISTRY if info.owner}
RESOURCES: dict[Kind, Resource] = {i.model: i for i in REGISTRY if isinstance(i, Resource)}
MANIFESTS: dict[str, type[AnyManifest]] = {
    kind.__name__: resource.manifest for kind, resource in RESOURCES.items() if resource.manifest
}
PARTS: dict[Kind, tuple[str, ...]] = {
    kind: tuple(part.name for part in fields(kind)) for kind in KINDS.values()
}
"""An object's fields are its parts. Each is stored by itself, with its own revision."""


_SETTERS = {kind: [getattr(kind, part).__set__ for part in parts] for kind, parts in PARTS.items()}


def assemble(kind: type[S], parts: Iterable[object]) -> S:
    """An object from its parts, in order. They are not validated again, which halves the cost."""
    obj = object.__new__(kind)
    for put, part in zip(_SETTERS[kind], parts, strict=True):
        put(obj, part)
    return obj


def to_document(obj: Stored) -> dict[str, Any]:
    """The object as users see it in JSON and YAML."""
    return {"apiVersion": API_VERSION, "kind": type(obj).__name__, **to_data(obj)}
