"""Shared volumes, judged by the directories that the machines really start tasks on."""

from covey.schemas import Node, NodeState, Service, Task, Volume
from tests.support.simulation.invariants import HOME, RENAMED, require


def shared_uids(run):
    return {hold.uid for hold in run.assignment.volumes.values() if hold.shared}


class Volumes:
    def __init__(self, region):
        self._region = region
        self._directories = {}
        """By name and by a global task's node, or None: the node and uid that were started on."""
        self._owners, self._deleted, self._succeeds = {}, set(), {}

    def committed(self, old, new):
        if isinstance(new, Task):
            self._owners[new.metadata.uid] = new.metadata.owner_uid
        elif isinstance(old, Service) and new is None:
            self._deleted.add(old.metadata.uid)
        elif isinstance(new, Service) and old is None:
            self._succeeds[new.metadata.uid] = set(self._deleted)
        elif isinstance(old, Node) and new is None:  # That gives up what the store has lost there.
            stored = {each.metadata.uid for each in self._region.view.all(Volume).values()}
            self._keep(lambda node, uid: node != old.metadata.name or uid in stored)

    def _keep(self, test):
        self._directories = {key: at for key, at in self._directories.items() if test(*at)}

    def rewound(self):
        """A failover does not wait for a node that the store has as down, or has not at all."""
        view = self._region.view
        self._deleted -= {each.metadata.uid for each in view.all(Service).values()}
        up = {name for name, n in view.all(Node).items() if n.status.state is NodeState.READY}
        self._keep(lambda node, uid: node in up)

    def starting(self, machine, run):
        assignment = run.assignment
        known = self._region.view.get(Node, machine.name)  # A rewind can lose a node's joining.
        for name, hold in assignment.volumes.items() if known else ():
            here = machine.name, hold.uid
            for key in {(name, machine.name), (name, None if assignment.slot else machine.name)}:
                first = self._directories.setdefault(key, here)
                how = f"{assignment.name} starts on {here}, but {name} is {first}"
                require(first == here, HOME, how)
        earlier = self._succeeds.get(self._owners[assignment.uid], set()) & self._deleted
        for other in machine.runs.values():
            beside = other.alive and shared_uids(other) & shared_uids(run)
            how = f"{assignment.name} starts beside {other.assignment.name}"
            require(not (beside and self._owners[other.assignment.uid] in earlier), RENAMED, how)
