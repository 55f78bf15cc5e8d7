"""Where a task's port is bound, and where others reach it."""

from ipaddress import ip_address

from covey.schemas.manifest.models.task import Port


def chosen_address(port: Port, *, loopback_only: bool) -> str | None:
    """The port's own address, if it has one. `covey dev` ignores any that is not loopback."""
    if port.address and loopback_only and not ip_address(port.address).is_loopback:
        return None
    return port.address


def reachable_address(port: Port, node_address: str, *, loopback_only: bool) -> str:
    """Where checks and clients connect. A port on all addresses is reached at the node's."""
    chosen = chosen_address(port, loopback_only=loopback_only)
    return chosen if chosen and not ip_address(chosen).is_unspecified else node_address
