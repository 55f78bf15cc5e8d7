"""A dev cluster's settings: the user's flags, and each region's ports and passwords."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from covey.bus.crypto.keyring import new_key
from covey.cli.dev.ports import LOOPBACK, Ports
from covey.common.files import write_private
from covey.controllers.settings import ControllerSettings
from covey.schemas import CoveyError

_CONNECTIONS = {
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
    for name in (ControllerSettings.model_fields.keys() - _CONNECTIONS)
    | {"docker_socket", "max_streams"}
}


@dataclass(frozen=True)
class DevOptions:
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
    """Only tunables are kept of the `COVEY_` variables. The rest may point at another cluster."""
    kept = {
        name: value
        for name, value in own.items()
        if name in _TUNABLES or not name.upper().startswith("COVEY_")
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return kept | {f"COVEY_{name.upper()}": str(value) for name, value in given.items()}


def _secret() -> str:
    return secrets.token_hex(20)


class RegionSettings(BaseModel):
    """They are saved, so that the region's URLs stay the same across restarts."""

    token: str = Field(default_factory=_secret)
    redis_password: str = Field(default_factory=_secret)
    control_password: str = Field(default_factory=_secret)
    agent_password: str = Field(default_factory=_secret)
    subscriber_password: str = Field(default_factory=_secret)
    peer_password: str = Field(default_factory=_secret)
    secrets_key: str = Field(default_factory=new_key, exclude=True)
    """Stored secrets depend on it, so it has a file of its own, which is never written over."""
    api_port: int = 0
    redis_port: int = 0
    nats_port: int = 0

    @classmethod
    def load(cls, path: Path, ports: Ports, api_port: int) -> Self:
        """Reserve the last run's ports where they are free. An `api_port` of 0 means any."""
        try:
            settings = cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValueError):
            settings = cls()  # No stored data depends on them.
        key_file = path.with_name("secrets.key")
        if not key_file.exists():
            write_private(key_file, f"{settings.secrets_key}\n")
        settings.secrets_key = key_file.read_text().strip()
        if api_port and not ports.claim(api_port):
            raise CoveyError(
                f"cannot listen on {LOOPBACK}:{api_port}: the port is in use, or not allowed; "
                "choose another with --port, or a free one with --port 0"
            )
        settings.api_port = api_port or ports.pick(settings.api_port)
        settings.redis_port = ports.pick(settings.redis_port)
        settings.nats_port = ports.pick(settings.nats_port)
        write_private(path, settings.model_dump_json(indent=2))
        return settings
