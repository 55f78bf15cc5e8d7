"""Changing the checks of a task that keeps running."""

from covey.agent.drivers.base import Observation
from covey.agent.health.readiness import READY, Readiness
from covey.agent.tasks.in_place import after_trial_probe, edited
from covey.agent.tasks.lifecycle import probed
from covey.agent.tasks.task_record import TaskConfig, TaskRecord
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import Stop, TaskTemplate
from covey.schemas.protocol import Assignment

GOOD, TYPO = Check(http="/health"), Check(http="/helth")


def running(template, readiness=READY):
    assignment = Assignment(
        uid="a", name="a", namespace="n", service="s", epoch=1, version=1, spec_key="k", run=True
    )
    config = TaskConfig(assignment=assignment, template=template)
    record = TaskRecord(uid="a", config=config, launched=True, version=1)
    for part in template.programs:
        record = probed(record, part, readiness)
    return record


def missed(record, part, ages):
    for age in ages:
        record = after_trial_probe(record, part, "status 404", age)
    return record


def test_an_added_check_gets_the_start_period_and_a_changed_one_does_not():
    added = edited(running(TaskTemplate()), 2, TaskTemplate(check=TYPO), {})
    assert missed(added, None, [1, 3, 5]).rejected is None
    assert missed(added, None, [32, 34, 36]).rejected
    changed = edited(running(TaskTemplate(check=GOOD)), 2, TaskTemplate(check=TYPO), {})
    assert missed(changed, None, [1, 3, 5]).rejected


def test_one_sidecar_s_failure_rejects_the_whole_edit():
    before = running(TaskTemplate(check=GOOD, sidecars={"x": Program(check=GOOD)}))
    new = TaskTemplate(
        check=Check(tcp=True), stop=Stop(signal="SIGINT"), sidecars={"x": Program(check=TYPO)}
    )
    record = missed(
        after_trial_probe(edited(before, 2, new, {}), None, None, 60), "x", [60, 62, 64]
    )
    assert record.rejected.reason == "sidecar x: the new check failed: status 404"
    assert (record.config, record.version, record.ready) == (before.config, 1, True)


def test_a_task_that_was_never_ready_takes_the_edit_at_once():
    stuck = running(TaskTemplate(check=TYPO), Readiness(misses=2))
    record = edited(stuck, 2, TaskTemplate(check=GOOD), {})
    assert (record.check(None), record.version, record.readiness) == (GOOD, 2, Readiness())


def test_a_check_is_not_removed_where_the_image_s_own_would_kill_the_task():
    record = running(TaskTemplate(check=GOOD))
    sick = {None: Observation(pid=1, unhealthy="exited with code 1")}
    assert edited(record, 2, TaskTemplate(), sick).rejected
    assert edited(record, 2, TaskTemplate(), {None: Observation(pid=1)}).version == 2
