"""The Compose file that every side is given. Its image is the variable IMAGE."""

from pathlib import Path
from typing import Any, NamedTuple

from covey.cli.output.formats import as_yaml


class Part(NamedTuple):
    networks: tuple[str, ...]
    needs: tuple[str, ...] = ()
    replicas: int = 1


_FRONT, _BACK, _BOTH = ("front",), ("back",), ("front", "back")
PARTS = {
    "db": Part(_BACK),
    "cache": Part(_BACK),
    "queue": Part(_BACK),
    "search": Part(_BACK),
    "auth": Part(_BOTH, ("db", "cache")),
    "api": Part(_BOTH, ("db", "cache", "queue", "search"), replicas=2),
    "worker": Part(_BACK, ("db", "queue"), replicas=2),
    "web": Part(_FRONT, ("api", "auth"), replicas=3),
    "admin": Part(_FRONT, ("api", "auth")),
    "proxy": Part(_FRONT, ("web", "admin")),
}
CONTAINERS = sum(part.replicas for part in PARTS.values())


def write_stack(folder: Path, interval: str, *, ordered: bool = True, copies: int = 1) -> Path:
    """Without `ordered` it has no `depends_on`. Each further copy adds all the services again.

    With several copies every service has one replica, so that one node's subnet has room.
    """
    suffixes = ["", *(f"-{copy}" for copy in range(1, copies))]
    services: dict[str, Any] = {}
    for copy, suffix in enumerate(suffixes):
        for name, part in PARTS.items():
            service = services[name + suffix] = _service(
                part if copies == 1 else part._replace(replicas=1), interval
            )
            if ordered and part.needs:
                healthy = "service_healthy"
                service["depends_on"] = {n + suffix: {"condition": healthy} for n in part.needs}
        services[f"db{suffix}"]["volumes"] = [f"data{suffix}:/data"]
        services[f"proxy{suffix}"] |= {
            "configs": [{"source": "proxy", "target": "/etc/proxy.conf"}],
            "ports": [{"target": 80, "published": 8080 + copy, "mode": "host"}],
        }
    document = {
        "services": services,
        "networks": {name: {} for name in _BOTH},
        "volumes": {f"data{suffix}": {} for suffix in suffixes},
        "configs": {"proxy": {"file": "./proxy.conf"}},
    }
    folder.mkdir()
    (folder / "proxy.conf").write_text("upstream web:80\n")
    (folder / "compose.yaml").write_text(as_yaml(document))
    return folder / "compose.yaml"


def _service(part: Part, interval: str) -> dict[str, Any]:
    """Swarm's balancer needs IPVS, so there is `dnsrr`, and the port is in `host` mode."""
    return {
        "image": "${IMAGE}",
        "networks": list(part.networks),
        "deploy": {"replicas": part.replicas, "endpoint_mode": "dnsrr"},
        "healthcheck": {
            "test": ["CMD", "peer", "ask", "127.0.0.1", "80"],
            "interval": interval,
            "timeout": "10s",
            "retries": 30,
        },
    }
