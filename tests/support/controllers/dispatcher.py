"""The dispatcher's `Leader` and agents' sessions, on a clock and a wire that a test controls."""

from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

from covey.agent.session.state import Session
from covey.bus.cache.view import View
from covey.bus.crypto.keyring import Keyring
from covey.bus.crypto.sealing import (
    NOTICE,
    Channel,
    ClusterIdentity,
    JoinEnvelope,
    new_private_key,
    public_key_of,
)
from covey.controllers import Decision, Moment
from covey.controllers.dispatcher.leader import Leader
from covey.controllers.dispatcher.node_down import BusCheck
from covey.controllers.domain.rollouts import start
from covey.schemas import Metadata, Node, Task, TaskState
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.node import Capacity, NodeStatus
from covey.schemas.objects.task import Placement, TaskSpec, TaskStatus
from covey.schemas.protocol import Join, NodeInfo, Refusal, Report, TaggedDownward
from tests.support.objects import START, manifest

SETTINGS = SimpleNamespace(
    region="east",
    node_timeout=timedelta(seconds=5),
    orphan_after=timedelta(days=1),
    lease=timedelta(seconds=6),
)
INFO = NodeInfo(address="a", capacity=Capacity(), arch="amd64", os="linux", drivers=("process",))


class Agent:
    def __init__(self, rig, token=None, name="node-1"):
        self.rig, self.name, self.token = rig, name, token or rig.identity.join_token
        self.key = new_private_key()
        self.channel = Channel(self.key, self.token.public_key)
        self.tasks, self.refusals, self.dropped = {}, [], set()
        self.renewed_at = None
        self.session = Session(INFO, self.token.secret.hex(), self, lambda: rig.time)
        rig.agents.append(self)

    def assign(self, assignment, spec):
        state = TaskState.RUNNING if assignment.run else TaskState.STOPPED
        self.tasks[assignment.uid] = report = Report(uid=assignment.uid, state=state)
        self.session.report(report)

    def retain(self, uids):
        self.dropped |= self.tasks.keys() - uids
        self.tasks = {uid: report for uid, report in self.tasks.items() if uid in uids}

    def renew(self, sent_at):
        self.renewed_at = sent_at

    forgotten = None

    def receipts(self):
        return []

    def reports(self):
        return self.tasks.values()

    def speak(self):
        for message in self.session.poll():
            sealed = self.channel.seal(message)
            if isinstance(message, Join):
                sealed = JoinEnvelope(public_key_of(self.key), self.token.cluster, sealed).pack()
            self.rig.post("up", self.name, sealed)

    def hear(self, envelope):
        if envelope.startswith(NOTICE):
            self.refusals.append(envelope[1:].decode())
            self.session.join()
            return
        try:
            message = self.channel.open(TaggedDownward, envelope)
        except Exception:
            return
        if isinstance(message, Refusal):
            self.refusals.append(message.reason)
        self.session.receive(message)


class Rig:
    """It is the leader's term. Tests write straight to the view, so each step pushes to node-1."""

    valid = True

    def __init__(self, seed=0, **spec):
        self.random, self.time, self.faults = Random(seed), 0.0, 0.0
        self.identity = ClusterIdentity.load(ClusterIdentity.generate())
        self.view = View(KINDS.values())
        self.moment = Moment(START, self.random)
        self.agents, self.wire, self.history = [], [], []
        decision = Decision()
        self.service = start.apply(self.view, manifest(**spec), decision, self.moment)
        self.commit(decision)
        self.new_leader()

    def new_leader(self, era=1):
        self.era_began, self._woken = datetime.fromtimestamp(era / 1000, UTC), {}
        self._bus_check = BusCheck(lambda: self.time, SETTINGS.node_timeout.total_seconds())
        self.leader = Leader(
            self,
            SETTINGS,
            self.identity,
            keyring=Keyring(None, "the dispatcher"),
            bus_check=self._bus_check,
            clock=lambda: self.time,
            send=lambda node, envelope: self.post("down", node, envelope),
        )
        self.sessions = self.leader.sessions

    def now(self):
        return self.moment.now

    def wake(self, key):
        self._woken[key] = None

    def listen(self, listener):
        pass

    def commit(self, decision):
        for change in decision.changes:
            self.view.put(type(change.obj), change.obj.metadata.key, change.new)

    def put(self, task):
        self.view.put(Task, task.metadata.key, task)

    def store_node(self, agent):
        """As if it had joined under an earlier leader."""
        if not self.view.get(Node, name := agent.name):
            status = NodeStatus(public_key=public_key_of(agent.key).hex())
            self.view.put(Node, name, Node(metadata=Metadata(name=name), status=status))

    def add_task(self, agent=None):
        agent = agent or self.agents[0]
        self.store_node(agent)  # Nothing is placed on a node before it has joined.
        uid = self.moment.new_uid()
        self.put(
            Task(
                metadata=Metadata(
                    name=uid, namespace="default", uid=uid, owner=self.service.as_owner
                ),
                spec=TaskSpec(service="web", slot=1, epoch=1, version=1, desired="running"),
                placement=Placement(node=agent.name, at=START),
                status=TaskStatus(state="assigned"),
            )
        )

    def post(self, *message):
        self.history.append(message)
        if self.random.random() >= self.faults:
            self.wire.append(message)
        if self.random.random() < self.faults:
            self.wire.append(self.random.choice(self.history))

    def step(self):
        self.time += 0.1
        self._bus_check.heard(self.time)
        for agent in self.agents:
            agent.speak()
        due, self.wire = self.wire, []
        for direction, node, envelope in due:
            if self.random.random() < self.faults:
                self.wire.append((direction, node, envelope))
            elif direction == "up":
                self.leader.receive(node, envelope)
            else:
                for agent in self.agents:
                    if agent.name == node:
                        agent.hear(envelope)
        if self.sessions.session("node-1"):
            self.wake("node-1")
        woken, self._woken = self._woken, {}
        for key in woken:
            self.commit(self.leader.reconcile(self.view, key, self.moment))
        self.sessions.push("node-1")
        self.leader.tick()

    def run(self, steps):
        for _ in range(steps):
            self.step()


def run(rig, seconds):
    rig.run(seconds * 10)
