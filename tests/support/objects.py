"""Small valid objects for tests."""

from datetime import UTC, datetime

from covey.schemas import Manifest, Metadata, Node, NodeState
from covey.schemas.base import adapter
from covey.schemas.manifest.capabilities import Feature
from covey.schemas.objects.node import Capacity, NodeStatus
from covey.schemas.units import parse_size

FEATURES = tuple(map(str, Feature))
START = datetime(2030, 1, 1, tzinfo=UTC)


def manifest(name="web", namespace="default", labels=None, **spec):
    """A manifest from `spec` fields as they are written in YAML. It skips the reader's rules."""
    spec["task"] = {"command": ["sleep", "600"]} | spec.get("task", {})
    if spec.get("mode") != "global":
        spec.setdefault("replicas", 1)
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return adapter(Manifest).validate_python({"metadata": metadata, "spec": spec})


def node(
    name,
    cpu=4,
    memory="8Gi",
    disk="100Gi",
    labels=None,
    address=None,
    drivers=("process",),
    allows=(),
    features=FEATURES,
):
    return Node(
        metadata=Metadata(name=name, uid=f"uid-{name}", labels=labels or {}, created_at=START),
        status=NodeStatus(
            state=NodeState.READY,
            since=START,
            address=address or f"{name}.test",
            capacity=Capacity(cpu=cpu, memory=parse_size(memory), disk=parse_size(disk)),
            arch="amd64",
            os="linux",
            drivers=drivers,
            allows=allows,
            features=features,
        ),
    )


def document(name="web", namespace=None, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    if namespace:
        metadata["namespace"] = namespace
    spec = {"task": {"command": ["sleep", "600"]}} | spec
    return {"apiVersion": "covey/v1", "kind": "Service", "metadata": metadata, "spec": spec}
