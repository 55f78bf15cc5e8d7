"""The dispatcher's part in fencing, when the store may have forgotten a lease."""

from dataclasses import replace

from covey.controllers import Decision
from covey.controllers.domain import nodes
from covey.controllers.domain.rollouts import start
from covey.schemas import Node, Task, TaskState
from covey.schemas.protocol import Report
from tests.support.controllers.dispatcher import Agent, Rig, run
from tests.support.objects import manifest, node


def fenced_rig():
    """A new era has just begun."""
    rig, decision = Rig(), Decision()
    fenced = manifest("lock", disconnect={"policy": "fence", "after": "20s"})
    rig.service = start.apply(rig.view, fenced, decision, rig.moment)
    rig.commit(decision)
    rig.sessions.fencing.old_leases_end = 0
    return rig


def add_fenced_task(rig):
    rig.add_task()
    (task,) = rig.view.all(Task).values()
    rig.put(replace(task, spec=replace(task.spec, service="lock")))
    return task.metadata.uid


def test_in_a_new_era_a_fenced_task_waits_out_a_node_that_has_not_reported():
    rig = fenced_rig()
    agent = Agent(rig)
    rig.view.put(Node, "silent", node("silent"))
    run(rig, 2)
    uid = add_fenced_task(rig)
    run(rig, 28)
    assert not agent.tasks
    run(rig, 3)
    assert uid in agent.tasks


def test_it_starts_as_soon_as_every_node_has_reported_and_no_forgotten_task_runs():
    rig = fenced_rig()
    agent = Agent(rig)
    rig.store_node(agent)
    agent.tasks["forgotten"] = Report(uid="forgotten", state=TaskState.RUNNING)
    run(rig, 2)
    uid = add_fenced_task(rig)
    run(rig, 5)
    assert uid not in agent.tasks
    agent.session.report(Report(uid="forgotten", state=TaskState.STOPPED))
    run(rig, 1)
    assert uid in agent.tasks


def test_a_task_whose_orphaning_is_still_being_committed_is_not_started():
    rig = Rig()
    agent = Agent(rig)
    rig.add_task()
    rig.sessions.fencing.orphaning.update(t.metadata.uid for t in rig.view.all(Task).values())
    run(rig, 2)
    assert [report.state for report in agent.tasks.values()] == ["stopped"]


def test_a_deleted_node_stays_out_and_its_name_is_free_once_its_tasks_have_ended():
    rig = Rig()
    old = Agent(rig)
    rig.add_task()
    run(rig, 2)
    decision = Decision()
    nodes.remove_node(rig.view.get(Node, "node-1"), decision, rig.moment)
    rig.commit(decision)
    new = Agent(rig)
    run(rig, 5)
    assert "node node-1 was deleted" in old.refusals
    assert "may still be running tasks" in new.refusals[-1]
    assert not rig.view.all(Node)
    rig.view.put(Task, next(iter(rig.view.all(Task))), None)
    run(rig, 5)
    assert rig.sessions.session("node-1").id == new.session.id


def test_after_a_restore_a_fenced_task_waits_out_nodes_that_the_backup_does_not_know():
    rig = fenced_rig()
    rig.sessions.fencing.unknown_nodes_end = 0
    agent = Agent(rig)
    run(rig, 2)
    uid = add_fenced_task(rig)
    run(rig, 28)
    assert rig.sessions.fencing.all_accounted_for
    assert not agent.tasks
    run(rig, 3)
    assert uid in agent.tasks
