"""The network's table as a function of the store, kept current one change at a time."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from ipaddress import IPv4Network
from itertools import takewhile
from socket import AF_INET, inet_pton
from typing import Any, NamedTuple

from covey.bus.cache.view import Change, View
from covey.controllers.domain.indexes import TasksByNode, TasksByService
from covey.controllers.domain.run_specs import run_spec
from covey.schemas import Node, Service, Task, TaskState
from covey.schemas.manifest.capabilities import drivers_needed
from covey.schemas.network import Member, Peer, ServiceRecord, TableChange, member_key
from covey.schemas.objects.network import (
    NETWORK,
    Backend,
    NetworkConfig,
    NetworkPlan,
    NodeSubnet,
    ServiceAddress,
)

WATCHES = (Service, NetworkPlan, NodeSubnet, ServiceAddress)
"""Besides nodes, tasks and their versions."""

_SECTIONS = ("peers", "services", "members")


class _Site(NamedTuple):
    """What members take from their node."""

    address: str
    subnet: IPv4Network | None
    """None off the mesh."""
    loopback_only: bool


class NetworkTable:
    """Each change to an entry makes a new revision. Revisions count from 1 in every term."""

    def __init__(self, view: View, withdrawn: Callable[[Task, int], None]) -> None:
        """`withdrawn` is told of a task that nodes must stop routing to, and from what revision."""
        self._view, self._withdrawn = view, withdrawn
        self.config: NetworkConfig | None = None
        self.peers: dict[str, Peer] = {}
        self.services: dict[str, ServiceRecord] = {}
        self.members: dict[str, Member] = {}
        self.sites: dict[str, _Site] = {}
        """The live nodes that have a network."""
        self.unaddressed: set[str] = set()
        """The services that have no address."""
        self.revision = self.oldest_base = 1
        self.services_revision = 1
        """When a record last changed that a task may need at its start."""
        self.urgent_revision = 1
        """When an entry last changed that traffic or a task may be waiting for."""
        self._service_uids: dict[str, str] = {}
        self._log = OrderedDict[tuple[str, str], int]()
        """When each entry last changed, in that order, for the changes after `oldest_base`."""
        self.notice(None)

    def notice(self, changes: list[Change] | None) -> None:
        """Follow one commit, or with None a relist."""
        if changes is None:
            self._rebuild()
        tasks: dict[str, Task] = {}
        for change in changes or ():
            for task in self._follow(change):
                tasks[task.metadata.uid] = task
        for task in tasks.values():
            self._refresh_member(task)

    def since(self, base: int) -> TableChange:
        """What has changed after `base`, which is at least `oldest_base`. For 0, everything."""
        if not base:
            whole = {section: getattr(self, section) for section in _SECTIONS}
            return TableChange(config=self.config, whole=True, **whole)
        entries: dict[str, Any] = {section: {} for section in _SECTIONS}
        for (section, key), _ in takewhile(lambda e: e[1] > base, reversed(self._log.items())):
            if section == "config":
                entries[section] = self.config
            else:
                entries[section][key] = getattr(self, section).get(key)
        return TableChange(**entries)

    def forget(self, revision: int) -> None:
        """No node needs the difference from an earlier revision."""
        self.oldest_base = max(self.oldest_base, revision)
        while self._log and next(iter(self._log.values())) <= revision:
            self._log.popitem(last=False)

    def _follow(self, change: Change) -> Iterable[Task]:
        """Refresh the change's own entry, and return the tasks whose members may differ."""
        obj, view = change.obj, self._view
        key = obj.metadata.key
        if isinstance(obj, Task):
            if not obj.status.network:
                return ()
            if change.new and (task := view.get(Task, key)):
                return (task,)
            self._put("members", member_key(obj.metadata.uid), None)
        elif isinstance(obj, Node | NodeSubnet):
            if self._refresh_node(key):
                return view.index(TasksByNode)[key].values()
        elif isinstance(obj, Service | ServiceAddress):
            old, new = change
            if isinstance(old, Service) and isinstance(new, Service) and old.spec is new.spec:
                return ()
            ports_changed = _ports_of(old) != _ports_of(new)
            if self._refresh_service(key) or ports_changed:
                return view.index(TasksByService)[key].values()
        elif isinstance(obj, NetworkPlan):
            self._refresh_config()
        return ()

    def _rebuild(self) -> None:
        view = self._view
        self._refresh_config()
        for name in sorted(view.all(Node).keys() | self.sites.keys()):
            self._refresh_node(name)
        for key in sorted(view.all(Service).keys() | self.services.keys()):
            self._refresh_service(key)
        tasks = [task for task in view.all(Task).values() if task.status.network]
        for key in sorted(self.members.keys() - {member_key(t.metadata.uid) for t in tasks}):
            self._put("members", key, None)
        for task in tasks:
            self._refresh_member(task)

    def _refresh_config(self) -> None:
        plan = self._view.get(NetworkPlan, NETWORK)
        if plan and plan.spec.config != self.config:
            self.config = plan.spec.config
            self._record("config", "")

    def _refresh_node(self, name: str) -> bool:
        """Returns whether its members may differ."""
        node, given = self._view.get(Node, name), self._view.get(NodeSubnet, name)
        before, peer = self.sites.pop(name, None), None
        if node and node.live and (network := node.status.network):
            address = node.status.address
            if given and node.on_mesh:
                subnet, key = given.spec.subnet, network.public_key
                peer = Peer(address=address, subnet=subnet, public_key=key, mtu=network.mtu)
            own = IPv4Network(peer.subnet) if peer else None
            self.sites[name] = _Site(address, own, node.status.best_effort)
        self._put("peers", name, peer)
        return self.sites.get(name) != before

    def _refresh_service(self, key: str) -> bool:
        """Returns whether the name has passed to another service, or to none."""
        service, given = self._view.get(Service, key), self._view.get(ServiceAddress, key)
        before, record = self._service_uids.pop(key, None), None
        self.unaddressed.discard(key)
        if service:
            self._service_uids[key], template = service.metadata.uid, service.spec.task
            record = ServiceRecord(
                address=given.spec.address if given else None,
                aliases=template.network.aliases,
                allow_from=template.network.allowed(service.metadata.namespace or ""),
                published=tuple(sorted(template.published)),
            )
            if not given:
                self.unaddressed.add(key)
        # Off the mesh, a process does not wait for its service's record.
        old = self.services.get(key)
        new_here = record and (not old or old.address != record.address)
        unawaited = service and new_here and "docker" not in drivers_needed(service.spec.task)
        urgent = bool(self.peers or not unawaited)
        if self._put("services", key, record, urgent=urgent) and urgent:
            self.services_revision = self.revision
        return self._service_uids.get(key) != before

    def _refresh_member(self, task: Task) -> None:
        key = member_key(task.metadata.uid)
        old, new = self.members.get(key), self._member(task)
        urgent = bool(self.peers or not new or _is_routed(new) or new.ports)
        if not self._put("members", key, new, urgent=urgent) or (new and new.ready):
            return
        # A member that is new here may be ready in a table that nodes had from an earlier term.
        last = old or new
        was_ready = old.ready if old else task.status.ready
        if last and was_ready and _is_routed(last):
            self._withdrawn(task, self.revision)

    def _member(self, task: Task) -> Member | None:
        status, placement, network = task.status, task.placement, task.status.network
        if not (network and placement and status.state is TaskState.RUNNING):
            return None
        site, service = self.sites.get(placement.node), self._view.get(Service, task.owner_key)
        if not (site and service and service.metadata.uid == task.metadata.owner_uid):
            return None
        on_mesh, on_host = network.backend is Backend.MESH, placement.network == "host"
        address = _mesh_address(site, network.address, on_host) if on_mesh else site.address
        if address is None:
            return None
        published: dict[str, int] = {}
        if service.spec.task.published:
            own = run_spec(self._view, task).task
            numbers = own.listening_ports(placement.ports) if on_mesh else placement.ports
            for port, name in own.published_names(service.spec.task).items():
                published[port] = numbers[name]
                if not on_mesh:
                    only = site.loopback_only
                    address = own.ports[name].reachable_address(address, loopback_only=only)
        hostnames = (f"{task.spec.service}-{task.slot}", *filter(None, [network.hostname]))
        return Member(
            service=service.metadata.key,
            node=placement.node,
            backend=network.backend,
            address=address,
            hostnames=tuple(dict.fromkeys(name.lower() for name in hostnames)),
            ready=task.serving or (status.presumed_ready and task.wanted),
            ports=tuple(f"{n}/{p}" for n, p in placement.host_ports()) if on_host else None,
            published=published,
        )

    def _put(self, section: str, key: str, entry: object, *, urgent: bool = True) -> bool:
        entries: dict[str, object] = getattr(self, section)
        if entries.get(key) == entry:
            return False
        if entry is None:
            del entries[key]
        else:
            entries[key] = entry
        self._record(section, key, urgent=urgent)
        return True

    def _record(self, section: str, key: str, *, urgent: bool = True) -> None:
        self.revision += 1
        if urgent:
            self.urgent_revision = self.revision
        self._log[section, key] = self.revision
        self._log.move_to_end((section, key))


def _ports_of(obj: object) -> object:
    return obj.spec.task.published if isinstance(obj, Service) else None


def _mesh_address(site: _Site, reported: str | None, on_host: bool) -> str | None:
    """A container's address counts only in its node's subnet. Any other may be another task's."""
    if site.subnet is None:
        return None
    first = site.subnet.network_address + 1
    if on_host:
        return str(first)
    try:
        number = int.from_bytes(inet_pton(AF_INET, reported or ""))
    except (OSError, ValueError):
        return None
    return reported if int(first) < number <= int(site.subnet.broadcast_address) else None


def _is_routed(member: Member) -> bool:
    """Whether nodes send it connections while it is ready."""
    balanced = member.ports is None or (member.backend is Backend.MESH and member.ports)
    return bool(balanced or member.published)
