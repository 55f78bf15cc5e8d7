"""Each task's own resolv.conf and hosts, which are kept current while it runs."""

import os
import re
from collections.abc import Mapping, Set
from pathlib import Path

from covey.agent.network.base import Attachment
from covey.agent.network.hosts import HOST_CONF, extra_lines
from covey.agent.network.hosts_file import write_hosts
from covey.agent.network.mesh import dns_files
from covey.agent.network.mesh.dns_listing import listed_names, listed_services
from covey.agent.network.mesh.dns_shared import domain_of
from covey.agent.network.mesh.dns_zone import Zone
from covey.agent.network.mesh.node_files import read_node_file
from covey.agent.network.names import DOMAIN, full_name
from covey.agent.network.shared import networks_of
from covey.agent.network.table import Table
from covey.common.files import replace_file
from covey.schemas.names import check_name

_SHARED_DOMAIN = re.compile(rf"_[0-9a-f]{{16}}\.{DOMAIN}")
_ENDINGS = {"/etc/resolv.conf": "conf", "/etc/hosts": "hosts", "/etc/host.conf": "multi"}


class TaskFiles:
    """Its methods raise OSError."""

    def __init__(self, directory: Path, run: Path) -> None:
        self.address = ""
        """Where tasks reach the node's dnsmasq."""
        self.node = dns_files.NodeResolvers((), (), ())
        self.catch_all: dict[str, bool] = {}
        """By search domain of the node's, whether it answers for names that do not exist."""
        self._directory, self._run = directory, run
        self._table, self._zone = Table(), Zone()
        self._tasks: dict[str, Attachment] = {}
        self._domains: dict[str, str | None] = {}
        """By uid, the shared networks' domain that its resolv.conf has."""
        self._listed: dict[str, set[str]] = {}
        """By uid, the services that its hosts file lists."""

    def follow(
        self, table: Table, zone: Zone, tasks: Mapping[str, Attachment], changed: Set[str] | None
    ) -> None:
        """`changed` has services' keys. With None, anything may differ."""
        known = self._tasks.keys()
        if changed is None:
            known = {each.stem for each in self._directory.glob("*.conf")} | known
        self._table, self._zone, self._tasks = table, zone, {**tasks}
        for uid in known - tasks.keys():
            self._domains.pop(uid, None)
            self._listed.pop(uid, None)
            for path in self._paths(uid).values():
                path.unlink(missing_ok=True)
        for task in tasks.values():
            if changed is None or task.service in changed:
                self._follow_networks(task)
            if task.lookups.sets_resolver and self._listing_differs(task, changed):
                self._list_names(task)

    def create(self, task: Attachment, node_address: str) -> dict[str, Path]:
        """What to mount, by its path for the program. The host's network keeps the node's hosts."""
        paths, lookups = self._paths(task.uid), task.lookups
        resolv_conf, hosts, host_conf = paths.values()
        self._write_resolv_conf(task)
        if task.host_network and not (lookups.extra_hosts or lookups.sets_resolver):
            return {"/etc/resolv.conf": resolv_conf}
        if not lookups.sets_resolver:
            _overwrite(hosts, self._fixed_hosts(task, node_address))
            return {"/etc/resolv.conf": resolv_conf, "/etc/hosts": hosts}
        if not host_conf.exists():  # Otherwise a container may be reading the names.
            _overwrite(hosts, self._fixed_hosts(task, node_address))
            replace_file(host_conf, HOST_CONF, mode=0o644)
        self._list_names(task)
        return paths

    def refresh(self) -> None:
        """Rewrite the tasks' resolv.conf if what they share has changed, even under no agent."""
        catch_all, written = any(self.catch_all.values()), self._directory / "shared"
        text = dns_files.resolv_conf(self.address, "any", self.node, catch_all=catch_all)
        if not (written.exists() and written.read_bytes() == text.encode()):
            for uid, task in self._tasks.items():
                if self._paths(uid)["/etc/resolv.conf"].exists():
                    self._write_resolv_conf(task)
            replace_file(written, text.encode())

    def _fixed_hosts(self, task: Attachment, node_address: str) -> str:
        name = task.hostname
        if task.host_network:
            node = read_node_file(self._run, "etc/hosts").rstrip("\n") + "\n"
            extra = extra_lines(task.lookups.extra_hosts, "127.0.0.1")
            return dns_files.hosts("127.0.0.1", name, extra=extra, first=node)
        full = name and "." not in name and full_name(name, task.namespace)
        # The first name is the one that `hostname -f` gives.
        first = full if full and not self._zone.names_a_service(full.lower()) else None
        extra = extra_lines(task.lookups.extra_hosts, node_address)
        return dns_files.hosts(task.address, first, name, extra=extra)

    def _follow_networks(self, task: Attachment) -> None:
        """A container may have changed its resolv.conf, so that is rewritten only if it must be."""
        if task.uid not in self._domains:
            if not (path := self._paths(task.uid)["/etc/resolv.conf"]).exists():
                return
            with path.open(errors="replace") as file:
                found = _SHARED_DOMAIN.search(file.read(4096))
            self._domains[task.uid] = found[0] if found else None
        if self._domains[task.uid] != self._domain_of(task):
            self._write_resolv_conf(task)

    def _domain_of(self, task: Attachment) -> str | None:
        return None if task.lookups.servers else domain_of(networks_of(task, self._table))

    def _write_resolv_conf(self, task: Attachment) -> None:
        domain = self._domain_of(task)
        text = dns_files.resolv_conf(
            self.address,
            check_name(task.namespace),
            self.node,
            catch_all=any(self.catch_all.values()),
            shared=domain,
            own=task.lookups,
        )
        _overwrite(self._paths(task.uid)["/etc/resolv.conf"], text)
        self._domains[task.uid] = domain

    def _listing_differs(self, task: Attachment, changed: Set[str] | None) -> bool:
        if changed is None or (listed := self._listed.get(task.uid)) is None:
            return self._paths(task.uid)["/etc/hosts"].exists()
        return bool(changed & listed or listed_services(task, self._table, changed))

    def _list_names(self, task: Attachment) -> None:
        services = listed_services(task, self._table, self._table.services)
        names = listed_names(task, self._table, self._zone, services)
        write_hosts(self._paths(task.uid)["/etc/hosts"], names)
        self._listed[task.uid] = services

    def _paths(self, uid: str) -> dict[str, Path]:
        return {path: self._directory / f"{uid}.{end}" for path, end in _ENDINGS.items()}


def _overwrite(path: Path, text: str) -> None:
    """Write in place, since a mount follows the inode, and so that the file is never empty."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "w") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(text)
        file.truncate()
