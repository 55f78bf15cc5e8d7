"""What the user asked of `covey dev`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from covey.controllers.settings import ControllerSettings

_WIRING = {
    "region",
    "nats_url",
    "redis_url",
    "metrics_listen",
    "secrets_key",
    "cluster_seed",
    "ca_file",
    "redis_replicas",
}
_TUNABLES = {
    f"COVEY_{name.upper()}"
    for name in (ControllerSettings.model_fields.keys() - _WIRING)
    | {"docker_socket", "max_streams"}
}


@dataclass(frozen=True)
class Options:
    directory: Path
    port: int
    """The first region's API port; 0 picks free ones."""
    nodes: int
    regions: tuple[str, ...]
    compact: bool
    node_timeout: str | None
    node_cpu: str | None
    node_memory: str | None


def child_environment(own: Mapping[str, str], **settings: object) -> dict[str, str]:
    """Of the user's `COVEY_` variables only tunables pass: the rest may name another cluster."""
    kept = {
        name: value
        for name, value in own.items()
        if name in _TUNABLES or not name.upper().startswith("COVEY_")
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return kept | {f"COVEY_{name.upper()}": str(value) for name, value in given.items()}
