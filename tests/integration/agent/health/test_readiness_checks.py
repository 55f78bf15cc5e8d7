"""`readiness`: a check that takes a task out of service, and never stops it."""

from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, alive, sh


def probe(script, **more):
    return {"command": sh(script), "interval": "30ms", "timeout": "20s", **more}


def unready(report):
    return not report.ready


async def test_it_takes_the_task_out_and_back_in_even_across_a_restart(node):
    script = "test -e ok || { echo warming; echo >> misses; exit 3; }"
    task = {"readiness": probe(script, startPeriod="0s")}
    node.assign("a", sh(FOREVER), task=task)
    await node.written("a", "misses", lines=5)
    assert node.report("a").reason == "waiting for its readiness check: exited with code 3"
    assert not any(report.ready for report in node.history["a"])
    node.file("a", "ok").touch()
    pid = (await node.ready("a")).pid

    node.file("a", "ok").unlink()
    report = await node.reaches("a", unready)
    assert report.reason == "readiness check failed: exited with code 3"
    assert (await node.page("a")).check_output == "exited with code 3: warming"
    await node.restart()
    node.assign("a", sh(FOREVER), task=task)
    node.file("a", "misses").unlink()
    await node.written("a", "misses", lines=5)
    assert node.report("a") == report
    node.file("a", "ok").touch()
    assert ((await node.ready("a")).pid, alive(pid)) == (pid, True)


async def test_the_task_is_ready_only_while_both_pass_and_only_check_stops_it(node):
    task = {"check": probe("test -e live", failures=2), "readiness": probe("echo >> passes")}
    node.assign("a", sh(FOREVER), task=task)
    await node.written("a", "passes", lines=2)
    assert not node.report("a").ready
    node.file("a", "live").touch()
    await node.ready("a")
    node.file("a", "live").unlink()
    report = await node.finished("a")
    assert (report.state, report.cause) == (TaskState.FAILED, Cause.CHECK)


async def test_a_sidecar_s_readiness_counts_for_the_task(node, tmp_path):
    sidecar = {"command": sh(FOREVER), "readiness": probe(f"test -e {tmp_path}/ok")}
    node.assign("a", sh(FOREVER), task={"sidecars": {"x": sidecar}})
    waiting = "sidecar x: waiting for its readiness check"
    assert not (await node.reaches("a", lambda report: waiting in report.reason)).ready
    (tmp_path / "ok").touch()
    await node.ready("a")


async def test_it_is_added_changed_and_removed_in_place(node):
    def edit(version, script=None):
        task = {"readiness": probe(script, startPeriod="0s")} if script else {}
        node.assign("a", sh(f"touch ok; {FOREVER}"), task=task, version=version)

    edit(1)
    pid = (await node.ready("a")).pid
    node.history.clear()
    edit(2, "test -e typo")
    rejected = (await node.reaches("a", lambda report: report.rejected)).rejected
    assert rejected.reason == "the new readiness check failed: exited with code 1"
    edit(3, "test -e ok")
    await node.reaches("a", lambda report: report.version == 3)
    assert {(each.ready, each.pid) for each in node.history["a"]} == {(True, pid)}

    node.file("a", "ok").unlink()
    await node.reaches("a", unready)
    edit(4)
    report = await node.ready("a")
    assert (report.version, report.pid, report.reason) == (4, pid, "")
