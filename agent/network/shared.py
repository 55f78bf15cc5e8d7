"""Shared networks (`network.join`): who is on them, and the short names that they give. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable

from covey.agent.network.base import Attachment
from covey.agent.network.table import Table

_CROSSES = re.compile(r"(?!(?:localhost|ip6-localhost|ip6-loopback|[0-9]+)\Z)[a-z0-9_-]{1,63}")
"""A name with a dot may be a host's on the internet, so it stays in its namespace."""


def networks_of(task: Attachment, table: Table) -> tuple[str, ...]:
    """A job's task has its own. Any other follows the current spec of its service."""
    if task.networks is not None:
        return task.networks
    record = table.services.get(task.service or "")
    return record.networks if record else ()


def services_on(networks: Iterable[str], table: Table) -> set[str]:
    return {key for network in networks for key in table.joined.get(network, ())}


def shared_names(networks: Iterable[str], table: Table) -> dict[str, str | None]:
    """By each name and alias on these networks, its service's key.

    A name that two services have gets None, since a newcomer could otherwise take it over.
    """
    holders = defaultdict[str, set[str]](set)
    for key in services_on(networks, table):
        for name in (key.partition("/")[2], *table.services[key].aliases):
            holders[name].add(key)
    return {
        name: min(keys) if len(keys) == 1 else None
        for name, keys in sorted(holders.items())
        if _CROSSES.fullmatch(name)
    }
