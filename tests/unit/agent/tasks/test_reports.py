"""What the drivers' news means for a task, at moments that are hard to catch on a real node."""

from dataclasses import replace

import pytest

from covey.agent.drivers.base import End, Observation
from covey.agent.tasks.lifecycle import observed
from covey.agent.tasks.reports import current_report, final_report, never_began
from covey.agent.tasks.task_record import TaskConfig, TaskRecord
from covey.schemas.manifest.models.program import Program
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.protocol import Assignment
from tests.support.agent.runs import of_a_run

_ASSIGNMENT = Assignment(
    uid="a", name="a", namespace="n", service="s", epoch=1, version=1, spec_key="k", run=True
)
_TEMPLATE = TaskTemplate(image="main", sidecars={"proxy": Program(image="proxy")})
NEW = TaskRecord(uid="a", config=TaskConfig(assignment=_ASSIGNMENT, template=_TEMPLATE))
RUNS = Observation(pid=10)


def report_of(seen):
    return current_report(observed(NEW, seen, 0), seen)


def test_a_pull_shows_and_is_no_start_yet():
    pulling = Observation(preparing="pulling: 40%")
    assert not observed(NEW, {None: pulling}, 0).launched
    assert not observed(NEW, {None: RUNS, "proxy": pulling}, 0).sidecars
    report = report_of({None: RUNS, "proxy": pulling})
    assert (report.state, report.reason) == (TaskState.STARTING, "sidecar proxy: pulling: 40%")


def test_a_warning_shows_on_a_ready_task():
    report = report_of({None: Observation(pid=10, warning="no limits here"), "proxy": RUNS})
    assert (report.ready, report.reason) == (True, "no limits here")


def test_a_sidecar_waits_for_its_image_s_health_check():
    assert not report_of({None: RUNS, "proxy": Observation(pid=11, healthy=False)}).ready
    assert report_of({None: RUNS, "proxy": Observation(pid=11, healthy=True)}).ready


def end_after(sidecar, main):
    record = observed(NEW, {None: RUNS, "proxy": sidecar}, 0)
    return final_report(record, {None: main, "proxy": sidecar})


def test_a_sidecar_s_cause_is_the_task_s():
    starved = Observation(end=End.EXITED, gone=True, exit_code=137, cause=Cause.OUT_OF_MEMORY)
    end = end_after(starved, Observation(end=End.STOPPED, gone=True, exit_code=0))
    assert (end.state, end.cause, end.exit_code) == (TaskState.FAILED, Cause.OUT_OF_MEMORY, 137)


def test_a_main_container_s_early_exit_is_not_blamed_on_its_sidecar():
    late = Observation(end=End.UNSTARTABLE, gone=True, reason="cannot join network")
    assert observed(NEW, {None: RUNS, "proxy": late}, 60).culprit == "proxy", "if it runs on"
    end = end_after(late, Observation(end=End.EXITED, gone=True, exit_code=7, reason="code 7"))
    assert (end.cause, end.reason) == (Cause.EXIT, "code 7")


def test_a_run_ignores_its_image_s_health_check():
    assignment = replace(_ASSIGNMENT, **of_a_run())
    record = replace(NEW, config=TaskConfig(assignment=assignment, template=_TEMPLATE))
    seen = {None: Observation(pid=10, healthy=False, unhealthy="exited with code 1")}
    assert observed(NEW, seen, 0).stop_reason
    assert not observed(record, seen, 0).stop_reason


@pytest.mark.parametrize(
    ("main", "certain", "despite_doubt"),
    [
        (None, True, False),
        (Observation(end=End.UNSTARTABLE), True, True),
        (Observation(end=End.STOPPED), True, False),
        (Observation(end=End.STOPPED, started=5), False, False),
        (Observation(end=End.ORPHANED), False, False),
        (Observation(end=End.FENCED), False, False),
        (Observation(end=End.EXITED, exit_code=127), False, False),
    ],
)
def test_when_it_is_certain_that_nothing_began(main, certain, despite_doubt):
    seen = {None: main} if main else {}
    record = observed(NEW, seen, 0)
    assert never_began(record, seen, in_doubt=False) is certain
    assert never_began(record, seen, in_doubt=True) is despite_doubt
    assert not never_began(replace(record, launched=True), {}, in_doubt=False)
