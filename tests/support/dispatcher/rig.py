"""A switchboard and agents' sessions, on a clock and a wire that a test controls."""

from random import Random

from covey.agent.session.state import Session
from covey.bus.cache.view import View
from covey.bus.crypto.sealing import (
    NOTICE,
    Channel,
    ClusterIdentity,
    JoinEnvelope,
    new_private_key,
    public_key_of,
)
from covey.controllers import Decision, Moment
from covey.controllers.dispatcher.reports import record_node_up
from covey.controllers.dispatcher.session_manager import SessionManager
from covey.controllers.domain.rollouts import start
from covey.schemas import Metadata, Node, Task, TaskState
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.node import Capacity, NodeStatus
from covey.schemas.objects.task import Placement, TaskSpec, TaskStatus
from covey.schemas.protocol import Join, NodeInfo, Refusal, Report, TaggedDownward
from tests.support.objects import START, manifest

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

    def new_leader(self, era=None):
        self.sessions = SessionManager(
            self.identity,
            1.0,
            view=lambda: self.view,
            clock=lambda: self.time,
            send=lambda node, envelope: self.post("down", node, envelope),
            wake=lambda node: None,
            heard_answer=lambda node, reply: None,
            era=era,
        )

    def commit(self, decision):
        for change in decision.changes:
            self.view.put(type(change.obj), change.obj.metadata.key, change.new)

    def put(self, task):
        self.view.put(Task, task.metadata.key, task)

    def add_task(self, agent=None):
        agent = agent or self.agents[0]
        node = agent.name
        if not self.view.get(Node, node):  # Nothing is placed on a node before it has joined.
            status = NodeStatus(public_key=public_key_of(agent.key).hex())
            self.view.put(Node, node, Node(metadata=Metadata(name=node), status=status))
        uid = self.moment.new_uid()
        self.put(
            Task(
                metadata=Metadata(
                    name=uid, namespace="default", uid=uid, owner=self.service.as_owner
                ),
                spec=TaskSpec(service="web", slot=1, epoch=1, version=1, desired="running"),
                placement=Placement(node=node, at=START),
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
        for agent in self.agents:
            agent.speak()
        due, self.wire = self.wire, []
        for direction, node, envelope in due:
            if self.random.random() < self.faults:
                self.wire.append((direction, node, envelope))
            elif direction == "up":
                self.sessions.receive(node, envelope)
            else:
                for agent in self.agents:
                    if agent.name == node:
                        agent.hear(envelope)
        if session := self.sessions.session("node-1"):
            self.commit(record_node_up(self.view, session, self.moment))
        self.sessions.push("node-1")
        self.sessions.resend()

    def run(self, steps):
        for _ in range(steps):
            self.step()
