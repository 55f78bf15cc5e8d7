"""A region: its store, its controllers' processes, its machines, and its link to its peers."""

from covey.bus.errors import Conflict
from covey.controllers import Decision, Moment
from covey.controllers.deployment_watcher.controller import DeploymentWatcher
from covey.controllers.domain.regions.plans import merge_all
from covey.controllers.registry import CONTROLLERS
from covey.controllers.settings import ControllerSettings
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import API
from tests.support.simulation.checks import Checks
from tests.support.simulation.dispatcher import DispatcherProcess
from tests.support.simulation.machine import Machine
from tests.support.simulation.process import LEASE, Process
from tests.support.simulation.store import Store


class WatcherProcess(Process):
    """It sends each Federation to each peer until that peer's current leader has stored it."""

    def __init__(self, region):
        super().__init__(region, DeploymentWatcher(region.name))
        self._receipts = {}

    def tick(self):
        super().tick()
        self._send_to_peers()

    def on_changes(self, changes):
        super().on_changes(changes)
        if any(isinstance(change.obj, Federation) for change in changes or ()):
            self._send_to_peers()

    def _send_to_peers(self):
        for key, federation in self.view.all(Federation).items():
            for peer in self.region.reachable_peers() if self.valid else ():
                leader = peer.name in federation.ledger.audience and peer.leader(self.name)
                stored, term = self._receipts.get((peer.name, key), (None, None))
                if leader and (stored is not federation or term != leader.token):
                    self.clock.send(leader.receive, self, federation)

    def receive(self, sender, federation):
        if not self.valid:
            return
        key, inbox = federation.metadata.key, self.controller.inbox
        ours = self.view.get(Federation, key)
        if ours and merge_all((ours, federation)) is ours:
            self.clock.send(
                sender._receipts.update, {(self.region.name, key): (federation, self.token)}
            )
        else:
            inbox[key] = merge_all((inbox.get(key), federation))
            self.wake(key)


_MODELLED = {"dispatcher": DispatcherProcess, "deployment-watcher": WatcherProcess}
"""The controllers whose own I/O is simulated too."""
_SETTINGS = ControllerSettings.model_construct(
    task_history=1, task_range="10.0.0.0/22", service_range="10.1.0.0/30"
)
"""The ranges just hold four nodes and two services, so that first choices collide."""


class Region:
    def __init__(self, name, clock, channel, regions, nodes):
        self.name, self.clock, self.channel, self.regions = name, clock, channel, regions
        self.checks = Checks(self)
        self.store = Store(clock, self.checks.committed)
        self.faults_active = True
        self.build = 0
        """What every tag in its registry points at just now."""
        self.store_down = self.cut_off = False
        self.bus_down_since, self.bus_up_since = None, 0.0
        names = (name for name, c in CONTROLLERS.items() if name in _MODELLED or not c.needs_bus)
        self.processes = [self._new_process(name) for name in names]
        self.machines = {}
        for _ in range(nodes):
            self.add_machine()
        self._tick()

    @property
    def view(self):
        """What the store holds, which no process's cache need match."""
        return self.store.view

    def add_machine(self):
        name = f"node-{len(self.machines) + 1}"
        self.machines[name] = Machine(self, name)

    def leader(self, name):
        return next((p for p in self.processes if p.name == name and p.valid), None)

    def reachable_peers(self):
        peers = () if self.cut_off else self.regions.values()
        return [peer for peer in peers if peer is not self and not peer.cut_off]

    def start_copy(self, name):
        self.processes.append(self._new_process(name))

    def _new_process(self, name):
        if name in _MODELLED:
            return _MODELLED[name](self)
        return Process(self, CONTROLLERS[name].build(_SETTINGS, None))

    def crash(self, process):
        self.clock.log(f"{self.name} {process.name}", "crashes")
        process.alive = False
        self.processes.remove(process)
        self.start_copy(process.name)

    def rewind(self, lost, restore=False):
        (self.store.restore if restore else self.store.fail_over)(lost)
        self.checks.rewound()

    def _tick(self):
        for process in self.processes:
            process.tick()
        self.checks.firings.tick()
        self.clock.after(LEASE / 4, self._tick)

    def publish(self, entry, writer=None):
        if self.bus_down_since is None:
            for process in self.processes:
                if process is not writer:
                    self.clock.send(process.on_entry, entry)

    def from_node(self, node, envelope):
        self.checks.safety.heard(node)
        for process in self.processes:
            if process.name == "dispatcher":
                process.from_node(node, envelope)

    def request(self, what, decide):
        """As the API does: decide on a fresh view, and commit a moment later."""
        decision = Decision()
        try:
            if not self.store_down:
                decide(self.view, decision, Moment(self.clock.now(), self.clock.random))
        except (NotAllowed, InvalidManifest) as refusal:
            self.clock.log(f"{self.name} operator", f"{what}: refused: {refusal}")
            return
        if decision.changes:
            self.clock.log(f"{self.name} operator", what)
            commit = self.store.prepare(API, decision.changes, decision.guards)
            self.clock.after(self.clock.latency(), self._land, commit)

    def _land(self, commit):
        try:
            if not self.store_down:
                self.publish(self.store.commit(commit))
        except Conflict as conflict:
            self.clock.log(f"{self.name} api", f"{conflict.subject}: {conflict}")
