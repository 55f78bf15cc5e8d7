"""Settings of a controller process."""

from datetime import timedelta
from ipaddress import IPv4Network
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from covey.bus.settings import ControlPlaneSettings
from covey.schemas.objects.network import NetworkConfig, NetworkPlanSpec
from covey.schemas.units import Duration, Size


def _at_least(least: Any, text: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if value < least:
            raise ValueError(f"must be at least {text}")
        return value

    return AfterValidator(check)


Timeout = Annotated[Duration, _at_least(timedelta(seconds=1), "1s")]

_NETWORK = NetworkPlanSpec(config=NetworkConfig())
_UNROUTABLE = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")


def _check_range(text: str) -> str:
    try:
        network = IPv4Network(text, strict=False)
    except ValueError:
        network = None
    if network is None or not 8 <= network.prefixlen <= 29:
        raise ValueError("must be an IPv4 range from /8 to /29, such as 10.64.0.0/16")
    if str(network) != text:
        raise ValueError(f"{text} is not the start of its range; write {network}")
    for reserved in _UNROUTABLE:
        if network.overlaps(IPv4Network(reserved)):
            raise ValueError(f"{text} overlaps {reserved}, which is reserved; use a private range")
    return text


def _apart_from_tasks(text: str, info: ValidationInfo) -> str:
    if (tasks := info.data.get("task_range")) and IPv4Network(text).overlaps(IPv4Network(tasks)):
        raise ValueError(f"{text} overlaps COVEY_TASK_RANGE, which is {tasks}; change one of them")
    return text


def _within_tasks(prefix: int, info: ValidationInfo) -> int:
    if (tasks := info.data.get("task_range")) and prefix < IPv4Network(tasks).prefixlen:
        raise ValueError(
            f"a /{prefix} subnet does not fit in COVEY_TASK_RANGE, which is {tasks}; "
            "raise this, or widen that"
        )
    return prefix


AddressRange = Annotated[str, AfterValidator(_check_range)]


class ControllerSettings(ControlPlaneSettings):
    metrics_listen: str | None = None
    """HOST:PORT for /metrics, /healthz and /readyz."""
    lease: Timeout = timedelta(seconds=6)
    """How long a leader that has died keeps a standby waiting."""
    node_timeout: Timeout = timedelta(seconds=15)
    """How long a node may be silent before it is down."""
    orphan_after: Timeout = timedelta(hours=24)
    """How long a task stays lost before Covey stops waiting for news of it."""
    share_join_token: bool = False
    """The dispatcher gives the seed's join token to any agent that can reach it over NATS."""
    task_history: Annotated[int, Field(ge=0, le=1000)] = 5
    """How many finished tasks are kept per slot."""
    events_max_age: Timeout = timedelta(hours=24)
    """How long the event feed keeps an event."""
    events_max_bytes: Annotated[Size, _at_least(2**20, "1Mi")] = 512 * 2**20
    """How much the event feed keeps. NATS reserves this much of its storage."""
    events_replicas: Annotated[int, Field(ge=1, le=5)] = 1
    """How many NATS servers keep a copy of the event feed."""
    task_range: AddressRange = _NETWORK.config.task_range
    """The addresses of containers on the mesh."""
    subnet_prefix: Annotated[int, Field(ge=16, le=29), AfterValidator(_within_tasks)] = (
        _NETWORK.subnet_prefix
    )
    """The size of each node's part of `task_range`."""
    service_range: Annotated[AddressRange, AfterValidator(_apart_from_tasks)] = (
        _NETWORK.config.service_range
    )
    """Services' stable addresses."""
    network_encryption: bool = _NETWORK.config.encrypted
    """Whether traffic between nodes is encrypted."""
    network_port: Annotated[int, Field(ge=1, le=65534)] = _NETWORK.config.port
    """The UDP port on which nodes reach one another. The tunnel uses the next one inside."""

    @property
    def network_plan(self) -> NetworkPlanSpec:
        config = NetworkConfig(
            task_range=self.task_range,
            service_range=self.service_range,
            encrypted=self.network_encryption,
            port=self.network_port,
        )
        return NetworkPlanSpec(config=config, subnet_prefix=self.subnet_prefix)
