"""Both ends of a session, sealed, over a network that loses, repeats and reorders."""

from dataclasses import replace

import pytest

from covey.bus.cache.view import View
from covey.bus.crypto.sealing import ClusterIdentity
from covey.controllers.dispatcher.reports import after_report
from covey.schemas import Node, Task
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.task import TaskStatus
from covey.schemas.protocol import Report
from tests.support.controllers.dispatcher import Agent, Rig
from tests.support.objects import START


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
    assert agent.refusals[0].startswith("the join token is not valid")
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
