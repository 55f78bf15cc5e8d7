"""What a merged project gets without saying so, and what it says to no effect."""

from covey.compose.load.findings import Findings
from covey.compose.load.merging import shape_of
from covey.compose.load.shapes import Fields, ListOf, MapOf, Scalar, Shape
from covey.compose.load.values import RESET, Value
from covey.schemas.manifest.rules import Path as KeyPath

_SERVICE_PREFIX = "service:"


def add_implied(project: Value) -> None:
    """The default network, dependencies, and the defaults that follow from other keys."""
    for service in project.find("services", "*"):
        _add_dependencies(service)
        chosen = service.get("networks") or service.get("network_mode") or service.get("provider")
        if not chosen:
            service.fields["networks"] = service.derive({"default": None})
        if "default" in (service.get("networks") or ()):
            set_default(set_default(project, "networks", {}), "default", {})
        for build in service.find("build"):
            if not build.get("dockerfile_inline"):
                set_default(build, "dockerfile", "Dockerfile")
        for secret in service.find("secrets", "*"):
            set_default(secret, "target", f"/run/secrets/{secret.get('source')}")
        for device in service.find("devices", "*"):
            set_default(device, "target", device.get("source"))
        reserved = service.find("deploy", "resources", "reservations", "devices", "*")
        for request in (*reserved, *service.find("gpus", "*")):
            if not request.get("device_ids"):
                set_default(request, "count", -1)
        for deploy in service.find("deploy"):
            for scale in service.find("scale"):
                set_default(deploy, "replicas", scale.data, scale)
        for hosts in (*service.find("extra_hosts"), *service.find("build", "extra_hosts")):
            hosts.entries.sort(key=lambda host: host.data)


def set_default(mapping: Value, key: str, data: object, source: Value | None = None) -> Value:
    """The value under the key, which is set first if it has none."""
    if mapping.get(key) in (None, ""):
        mapping.fields[key] = (source or mapping).derive(data)
    return mapping.fields[key]


def _add_dependencies(service: Value) -> None:
    implied = [(link, link.data.partition(":")[0], True) for link in service.find("links", "*")]
    for key in ("network_mode", "ipc", "pid", "uts"):
        for mode in service.find(key):
            if mode.data.startswith(_SERVICE_PREFIX):
                implied.append((mode, mode.data.removeprefix(_SERVICE_PREFIX), True))
    for source in service.find("volumes_from", "*"):
        if not source.data.startswith("container:"):
            implied.append((source, source.data.partition(":")[0], False))
    for source, name, restart in implied:
        dependencies = set_default(service, "depends_on", {}, source)
        set_default(dependencies, name, {"restart": restart}, source)


def settle(value: Value, shape: Shape, findings: Findings, path: KeyPath = ()) -> None:
    """Check required keys, add the schema's defaults, and remove what is dropped or unsaid."""
    if isinstance(value.data, list):
        item = shape.item if isinstance(shape, ListOf) else shape
        for index, each in enumerate(value.entries):
            settle(each, item, findings, (*path, index))
        whole = isinstance(shape, ListOf) and shape.whole
        value.data = [
            each
            for each in value.entries
            if not each.dropped and (whole or not _unsaid(each, item))
        ]
    elif isinstance(value.data, dict):
        for key, each in value.fields.items():
            settle(each, shape_of(shape, key), findings, (*path, key))
        given = value.fields
        value.data = {
            key: each
            for key, each in given.items()
            if not each.dropped
            and not (isinstance(shape, Fields) and _unsaid(each, shape_of(shape, key)))
        }
        if not isinstance(shape, Fields):
            return
        for key, default in shape.defaults.items():
            set_default(value, key, default)
        for key in [key for key in shape.required if key not in value.fields]:
            if key not in given or not given[key].dropped or given[key].tag == RESET:
                findings.problem(value.origin, (*path, key), "is required")
            value.drop()


def _unsaid(value: Value, shape: Shape) -> bool:
    if isinstance(shape, Scalar):
        return value.data in shape.unsaid
    if isinstance(shape, ListOf) and shape.whole:
        return False
    return isinstance(shape, ListOf | MapOf) and not value.data
