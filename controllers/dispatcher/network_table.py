"""The network's table as a function of the store, kept current one change at a time."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any

from covey.bus.cache.view import Change, View
from covey.controllers.dispatcher.members import Site, is_routed, member_of
from covey.controllers.domain.indexes import TasksByNode, TasksByService
from covey.schemas import Node, Service, Task
from covey.schemas.manifest.capabilities import drivers_needed
from covey.schemas.network import (
    Member,
    Peer,
    ServiceRecord,
    TableChange,
    container_addresses,
    member_key,
)
from covey.schemas.objects.network import (
    NETWORK,
    NODE_ADDRESS,
    NetworkConfig,
    NetworkPlan,
    NodeSubnet,
    ServiceAddress,
)

WATCHES = (Service, NetworkPlan, NodeSubnet, ServiceAddress)
"""Besides nodes, tasks and their versions."""

_SECTIONS = ("peers", "services", "members")


class NetworkTable:
    """Each change to an entry makes a new revision. Revisions count from 1 in every term."""

    def __init__(self, view: View, region: str, withdrawn: Callable[[Task, int], None]) -> None:
        """`withdrawn` is told of a task that nodes must stop routing to, and from what revision."""
        self._view, self._region, self._withdrawn = view, region, withdrawn
        self.config: NetworkConfig | None = None
        self.peers: dict[str, Peer] = {}
        self.services: dict[str, ServiceRecord] = {}
        self.members: dict[str, Member] = {}
        self.sites: dict[str, Site] = {}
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
        self.notice(view, None)

    def notice(self, view: View, changes: list[Change] | None) -> None:
        """Follow one commit, or with None a relist, which replaces the view."""
        self._view = view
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
        address = node.status.address if node else ""
        if (
            node
            and node.live
            and (network := node.status.network)
            and NODE_ADDRESS.fullmatch(address)
        ):
            if given and node.on_mesh:
                subnet, key = given.spec.subnet, network.public_key
                peer = Peer(address=address, subnet=subnet, public_key=key, mtu=network.mtu)
            own = container_addresses(peer.subnet) if peer else None
            self.sites[name] = Site(address, own, node.status.best_effort)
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
                networks=template.network.joined,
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
        urgent = bool(self.peers or not new or is_routed(new) or new.ports)
        if not self._put("members", key, new, urgent=urgent) or (new and new.ready):
            return
        # A member that is new here may be ready in a table that nodes had from an earlier term.
        last = old or new
        was_ready = old.ready if old else task.status.ready
        if last and was_ready and is_routed(last):
            self._withdrawn(task, self.revision)

    def _member(self, task: Task) -> Member | None:
        site = self.sites.get(task.node or "")
        return site and member_of(self._view, task, site, self._region)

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
