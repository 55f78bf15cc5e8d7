"""Settings of an agent."""

import socket
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from covey.common.settings import ProcessSettings
from covey.schemas.errors import quoted
from covey.schemas.manifest.capabilities import parse_allows
from covey.schemas.names import check_label_key, check_label_value, check_node_name
from covey.schemas.objects.network import NODE_ADDRESS
from covey.schemas.units import Cores, Size


def parse_labels(text: str) -> dict[str, str]:
    labels: dict[str, str] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        key, equals, value = item.partition("=")
        if not equals:
            raise ValueError(f'"{item}" is not a label; write it as key=value')
        labels[check_label_key(key)] = check_label_value(value)
    return labels


def _check_labels(text: str) -> str:
    parse_labels(text)
    return text


def _check_permissions(text: str) -> str:
    parse_allows(text)
    return text


def _check_socket(text: str) -> str:
    path = text.removeprefix("unix://")
    if text not in ("auto", "off") and not path.startswith("/"):
        raise ValueError(f"{quoted(text)} is not a unix socket's absolute path, auto or off")
    return path


def _check_address(text: str) -> str:
    if not NODE_ADDRESS.fullmatch(text):
        raise ValueError(f"{text!r} is not an IP address or a host name")
    return text


class AgentSettings(ProcessSettings):
    node_name: Annotated[str, AfterValidator(check_node_name)] = Field(
        default_factory=lambda: socket.gethostname().lower()
    )
    agent_dir: Path = Path("/var/lib/covey")
    join: str | None = Field(default=None, repr=False)
    """An invitation. It is remembered, and stands in for the region, NATS's URL and the token."""
    join_token: str | None = None
    """Needed until the node has joined once."""
    fetch_join_token: bool = False
    """A new node asks for its token. The dispatcher must have been set to share it."""
    node_address: Annotated[str, AfterValidator(_check_address)] | None = None
    """Where its tasks can be reached. By default, the address from which it reaches NATS."""
    node_labels: Annotated[str, AfterValidator(_check_labels)] = ""
    node_cpu: Cores | None = None
    """Like memory and disk, what tasks may reserve. By default, all that the machine has."""
    node_memory: Size | None = None
    node_disk: Size | None = None
    allow: Annotated[str, AfterValidator(_check_permissions)] = ""
    """What tasks may do that amounts to root on the node: `PERMISSION[:NAMESPACE]`, or `all`."""
    best_effort: bool = False
    """Only for `covey dev`. A process runs, with a warning, without what the node cannot enforce,
    and every published port is on loopback."""
    docker_socket: Annotated[str, AfterValidator(_check_socket)] = "auto"
    """The Docker Engine's, or `auto` to look in the usual places, or `off`."""
    network: Literal["auto", "mesh", "engine"] = "auto"
    """The network's back end. `auto` is the mesh if this node can join it, and else the Engine."""
    network_mtu: Annotated[int, Field(ge=1280, le=65535)] | None = None
    """The MTU of the path to the other nodes. By default, that of the node's own link."""
    metrics_listen: str | None = None
