"""Covey's names as a hosts file, for a task that has resolver settings of its own. No I/O.

Its servers do not know the names, and its options may keep it from searching its namespace.
"""

from collections.abc import Iterable

from covey.agent.network.base import Attachment
from covey.agent.network.hosts import Hosts, without
from covey.agent.network.mesh.dns_zone import Zone
from covey.agent.network.names import SAFE_SHORT_NAME, full_name
from covey.agent.network.shared import networks_of, shared_names
from covey.agent.network.table import Table


def listed_services(task: Attachment, table: Table, among: Iterable[str]) -> set[str]:
    """Those of its own namespace, and the others that it may connect to."""
    networks = set(networks_of(task, table))
    return {
        key
        for key in among
        if (record := table.services.get(key))
        and (
            task.host_network
            or key.startswith(f"{task.namespace}/")
            or record.accepts(key, task.namespace, task.service)
            or not networks.isdisjoint(record.networks)
        )
    }


def listed_names(task: Attachment, table: Table, zone: Zone, services: Iterable[str]) -> Hosts:
    own_domain, hosts = full_name("", task.namespace), dict[str, list[str]]()
    for name in (name for key in sorted(services) for name in zone.names_of(key)):
        hosts[name] = sorted(record.address for record in zone.records(name))
        if SAFE_SHORT_NAME.fullmatch(short := name.removesuffix(own_domain)):
            hosts[short] = hosts[name]
    for short, key in shared_names(networks_of(task, table), table).items():
        if key:
            hosts.setdefault(short, hosts.get(full_name(short, key.partition("/")[0]), []))
    return without(hosts, [task.hostname or "", *task.lookups.extra_hosts])
