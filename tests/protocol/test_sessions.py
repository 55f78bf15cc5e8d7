"""Both ends of a session, sealed, over a network that loses, repeats and reorders."""

from dataclasses import replace
from random import Random

import pytest

from covey.agent.session import Session
from covey.bus.sealing import (
    NOTICE,
    Channel,
    ClusterIdentity,
    JoinEnvelope,
    new_private_key,
    public_key_of,
)
from covey.bus.view import View
from covey.controllers import Decision, Moment
from covey.controllers.dispatcher.recording import after_report, record_presence
from covey.controllers.dispatcher.switchboard import Switchboard
from covey.controllers.rules import rollouts
from covey.schemas import Metadata, Node, Task, TaskState
from covey.schemas.kinds import KINDS
from covey.schemas.node import Capacity, NodeStatus
from covey.schemas.protocol import Join, NodeInfo, Refusal, Report, TaggedDownward
from covey.schemas.task import Placement, TaskSpec, TaskStatus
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
    def __init__(self, seed=0):
        self.random, self.time, self.faults = Random(seed), 0.0, 0.0
        self.identity = ClusterIdentity.load(ClusterIdentity.generate())
        self.view = View(KINDS.values())
        self.moment = Moment(START, self.random)
        self.agents, self.wire, self.history = [], [], []
        decision = Decision()
        self.service = rollouts.apply(self.view, manifest(), decision, self.moment)
        self.commit(decision)
        self.new_leader()

    def new_leader(self, era=None):
        self.board = Switchboard(
            self.identity,
            1.0,
            view=lambda: self.view,
            clock=lambda: self.time,
            send=lambda node, envelope: self.post("down", node, envelope),
            heard_news=lambda node: None,
            heard_answer=lambda node, reply: None,
            era=era,
        )

    def commit(self, decision):
        for change in decision.changes:
            self.view.put(type(change.obj), change.obj.metadata.key, change.new)

    def put(self, task):
        self.view.put(Task, task.metadata.key, task)

    def add_task(self):
        if not self.view.get(Node, "node-1"):  # Nothing is placed on a node before it has joined.
            status = NodeStatus(public_key=public_key_of(self.agents[0].key).hex())
            self.view.put(Node, "node-1", Node(metadata=Metadata(name="node-1"), status=status))
        uid = self.moment.new_uid()
        self.put(
            Task(
                metadata=Metadata(
                    name=uid, namespace="default", uid=uid, owner=self.service.as_owner
                ),
                spec=TaskSpec(service="web", slot=1, epoch=1, version=1, desired="running"),
                placement=Placement(node="node-1", at=START),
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
                self.board.receive(node, envelope)
            else:
                for agent in self.agents:
                    agent.hear(envelope)
        if session := self.board.session("node-1"):
            self.commit(record_presence(self.view, session, self.moment))
        self.board.push("node-1")
        self.board.resend()

    def run(self, steps):
        for _ in range(steps):
            self.step()


@pytest.mark.parametrize("seed", range(20))
def test_lost_repeated_and_reordered_messages_heal_by_themselves(seed):
    rig = Rig(seed)
    agent, random = Agent(rig), rig.random
    rig.faults = 0.3
    for _ in range(250):
        tasks, dice = list(rig.view.all(Task).values()), random.random()
        if dice < 0.15:
            rig.add_task()
        elif tasks and dice < 0.25:
            task = random.choice(tasks)
            rig.put(replace(task, spec=replace(task.spec, desired="shutdown")))
        elif tasks and dice < 0.4 and (task := random.choice(tasks)).finished:
            rig.view.put(Task, task.metadata.key, None)
        elif dice > 0.99:
            rig.new_leader()
        rig.step()
        assert agent.dropped.isdisjoint(t.metadata.uid for t in rig.view.all(Task).values())
    rig.faults = 0
    rig.run(150)
    tasks = rig.view.all(Task).values()
    expected = {t.metadata.uid: "running" if t.wanted else "stopped" for t in tasks}
    assert {t.metadata.uid: t.status.state for t in tasks} == expected
    assert {uid: report.state for uid, report in agent.tasks.items()} == expected
    assert rig.time - agent.renewed_at < 2


def test_a_large_set_comes_in_chunks_and_no_task_is_dropped_between_them():
    rig = Rig()
    agent = Agent(rig)
    for _ in range(700):
        rig.add_task()
    rig.run(40)
    rig.new_leader()
    rig.run(60)
    assert (len(agent.tasks), agent.dropped) == (700, set())
    assert max(len(envelope) for _, _, envelope in rig.history) < 100_000


def test_nothing_on_the_wire_is_readable():
    rig = Rig()
    Agent(rig)
    rig.add_task()
    rig.run(20)
    assert next(iter(rig.view.all(Task).values())).status.state == "running"
    assert not any(b"sleep" in envelope or b"running" in envelope for *_, envelope in rig.history)


def test_a_name_stays_with_the_key_that_first_joined_under_it():
    rig = Rig()
    Agent(rig)
    rig.add_task()
    rig.run(10)
    rig.new_leader()
    impostor = Agent(rig)
    rig.run(30)
    assert any("`covey delete node node-1`" in refusal for refusal in impostor.refusals)
    assert not impostor.tasks


def test_a_wrong_secret_is_refused():
    rig = Rig()
    agent = Agent(rig, rig.identity.join_token._replace(secret=bytes(16)))
    rig.run(10)
    assert "the join token is not valid" in agent.refusals
    assert not rig.view.all(Node)


def test_facing_another_store_an_agent_keeps_its_tasks_and_is_told_why():
    rig = Rig()
    agent = Agent(rig)
    rig.add_task()
    rig.run(10)
    rig.view, rig.identity = View(KINDS.values()), ClusterIdentity.load(ClusterIdentity.generate())
    rig.new_leader()
    rig.run(50)
    assert len(agent.tasks) == 1
    assert "it is empty or another cluster's" in "".join(agent.refusals)


@pytest.mark.parametrize(("stored", "reported"), [("running", "starting"), ("failed", "running")])
def test_a_report_never_moves_a_task_back(stored, reported):
    status = TaskStatus(state=stored)
    assert after_report(status, Report(uid="a", state=reported), START) is status
