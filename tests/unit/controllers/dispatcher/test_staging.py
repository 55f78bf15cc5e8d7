"""Staged tasks and image pins, from the store to the agent and back."""

from dataclasses import replace
from datetime import timedelta

import pytest

from covey.agent.session.state import Session
from covey.controllers.dispatcher.node_down import NodeTimeout, record_node_down
from covey.schemas import Desired, Node, Task, TaskState
from covey.schemas.objects.node import Condition, ConditionType
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.task import Rejection
from covey.schemas.protocol import Report
from tests.support.controllers.dispatcher import INFO, Agent, Rig
from tests.support.objects import START, node

FENCE = {"policy": "fence", "after": "20s"}
OLD, NEW = {"app:1": "app@sha256:old"}, {"app:1": "app@sha256:new"}


class Listener(Agent):
    """It keeps what it is sent, and reports only what a test tells it to."""

    def __init__(self, rig, prepares=True):
        super().__init__(rig)
        info = replace(INFO, prepares=prepares)
        self.session = Session(info, self.token.secret.hex(), self, lambda: rig.time)
        self.sent = {}

    def assign(self, assignment, spec):
        self.sent[assignment.uid] = assignment

    def say(self, uid, state=TaskState.STARTING, **details):
        self.tasks[uid] = Report(uid=uid, state=state, **details)
        self.session.report(self.tasks[uid])


def add(rig, **spec):
    rig.add_task()
    return edit(rig, list(rig.view.all(Task).values())[-1].metadata.uid, **spec)


def edit(rig, uid, **spec):
    task = stored(rig, uid)
    rig.put(replace(task, spec=replace(task.spec, **spec)))
    return uid


def stored(rig, uid):
    return rig.view.get(Task, f"default/{uid}")


def stage(rig):
    return add(rig, desired=Desired.STANDBY, surge=True, replaces="earlier")


def release(rig, uid):
    edit(rig, uid, desired=Desired.RUNNING, replaces=None)


def test_a_staged_task_is_prepared_and_runs_only_once_it_is_released():
    rig = Rig()
    agent, uid = Listener(rig), stage(rig)
    rig.run(10)
    assert (agent.sent[uid].run, agent.sent[uid].prepare) == (False, True)
    assert not stored(rig, uid).status.prepared
    agent.say(uid, prepared=True)
    rig.run(5)
    assert stored(rig, uid).status.prepared
    release(rig, uid)
    rig.run(5)
    sent = agent.sent[uid]
    assert (sent.run, sent.prepare, sent.started_before) == (True, False, False)


def test_an_agent_that_awaits_its_upgrade_is_sent_a_task_only_to_run_it():
    rig = Rig()
    agent, uid = Listener(rig, prepares=False), stage(rig)
    rig.run(10)
    assert stored(rig, uid).status.prepared
    assert not agent.sent
    release(rig, uid)
    rig.run(5)
    assert (agent.sent[uid].run, agent.sent[uid].started_before) == (True, False)


def test_a_failover_between_preparing_and_release_holds_a_fenced_task():
    rig = Rig(disconnect=FENCE)
    rig.view.put(Node, "silent", node("silent"))  # It may hold a lease that the store forgot.
    agent, uid = Listener(rig), stage(rig)
    rig.run(10)
    agent.say(uid, prepared=True)
    rig.run(5)
    rig.sessions.fencing.old_leases_end = rig.time
    release(rig, uid)
    rig.run(300)
    assert (agent.sent[uid].run, agent.sent[uid].prepare) == (False, True)
    rig.run(20)
    assert agent.sent[uid].run


@pytest.mark.parametrize(
    ("released", "era_began", "ends"), [(False, -1, True), (True, -1, False), (False, 1, False)]
)
def test_only_a_task_that_was_surely_never_released_is_spared_the_fence(released, era_began, ends):
    rig = Rig(disconnect=FENCE)
    Listener(rig)
    uid, seconds = stage(rig), timedelta(seconds=16)
    if released:
        release(rig, uid)
    began = START + timedelta(seconds=era_began)
    silence = NodeTimeout(START, seconds, timedelta(seconds=15), timedelta(days=1), era_began=began)
    for _ in range(2):
        rig.commit(record_node_down(rig.view, "node-1", silence, START + seconds))
    assert stored(rig, uid).finished == ends


def test_the_first_report_pins_a_version_for_all_its_tasks():
    rig = Rig(task={"image": "app:1"})
    agent, first, second = Listener(rig), add(rig), stage(rig)
    rig.run(10)
    assert [each.awaits_images for each in agent.sent.values()] == [True, True]
    agent.say(first, images=OLD)
    rig.run(5)
    agent.say(second, images=NEW)
    rig.run(5)
    assert [(each.awaits_images, each.images) for each in agent.sent.values()] == [(False, OLD)] * 2
    assert rig.view.get(ImagePins, stored(rig, first).version_key).spec.images == OLD


@pytest.mark.parametrize("order", [1, -1])
def test_after_an_upgrade_the_build_that_already_runs_is_pinned(order):
    rig = Rig(task={"image": "app:1"})
    agent = Listener(rig)
    running, waiting = [add(rig), add(rig)][::order]
    agent.say(running, TaskState.RUNNING, images=OLD)
    agent.say(waiting, images=NEW)
    rig.run(10)
    assert agent.sent[waiting].images == OLD


def test_a_process_awaits_no_pins_and_its_rejection_and_nodes_conditions_are_recorded():
    rig = Rig()
    agent, uid = Listener(rig), add(rig)
    rig.run(10)
    assert not agent.sent[uid].awaits_images
    agent.say(uid, TaskState.RUNNING)
    rig.run(5)
    rejection = Rejection(version=2, reason="its check fails")
    agent.say(uid, TaskState.RUNNING, rejected=rejection)
    agent.session.set_conditions((Condition(type=ConditionType.DISK_FULL, message="Full."),))
    rig.run(5)
    assert stored(rig, uid).status.rejected == rejection
    assert rig.view.get(Node, "node-1").disk_full
