"""Init steps on a real supervisor, as processes and as containers."""

import pytest

from covey.agent.tasks import timeouts
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, alive, kill_runner, sh
from tests.support.agent.runs import of_a_run
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(240)

MAIN = sh(f"echo main >> order; {FOREVER}")
WAITS = f"trap 'exit 0' TERM; echo $$ > up; {UNTIL_GO}"


def steps(*scripts, **fields):
    return {"init": [{"command": sh(script), **fields} for script in scripts]}


def outcome(report):
    return report.state, report.cause, report.exit_code, report.unstarted


async def test_they_run_in_order_once_each_with_the_main_program_s_settings(node, program):
    tell = "echo $WHO $BOTH $(cat key) {{.Task.Slot}} >> order"
    task = program | {
        "env": {"WHO": "main", "BOTH": "shared"},
        "secrets": [{"name": "key", "file": "key"}],
        "stop": {"signal": "SIGKILL"},
        "init": [
            {"command": sh(f"{tell}; echo said"), "env": {"WHO": "first"}},
            {"name": "wait", "command": sh(f"echo second >> order; {UNTIL_GO}")},
            {"command": sh("echo third >> order")},
        ],
    }
    arguments = {"command": sh(f"{tell}; {FOREVER}"), "task": task, "secrets": {"secret/key": b"s"}}
    node.assign("a", **arguments)
    await node.written("a", "order", lines=2)
    report = await node.reaches("a", lambda now: now.reason == "init step wait: running (2 of 3)")
    assert report.state is TaskState.STARTING

    await node.restart()
    node.assign("a", **arguments)
    await node.stop()
    node.file("a", "go").touch()
    await node.start()
    node.assign("a", **arguments)
    await node.ready("a")
    order = await node.written("a", "order", lines=4)
    assert " ".join(order) == "first shared s 1 second third main shared s 1"
    assert await node.log("a", sidecar="init-1") == ["said"]


async def test_a_failed_step_fails_the_task_and_nothing_follows(node, program):
    task = program | steps("true", "echo oops >&2; exit 3", "echo third >> order")
    node.assign("a", MAIN, task=task)
    end = await node.finished("a")
    assert outcome(end) == (TaskState.FAILED, Cause.EXIT, 3, False)
    assert end.reason == "init step init-2: exited with code 3"
    assert await node.log("a", sidecar="init-2") == ["oops"]
    assert not node.file("a", "order").exists()


async def test_a_stop_ends_the_step_and_the_main_program_never_starts(node, program):
    task = program | steps(WAITS)
    node.assign("a", MAIN, task=task)
    await node.written("a", "up")
    node.assign("a", MAIN, task=task, run=False)
    assert outcome(await node.finished("a")) == (TaskState.STOPPED, None, 0, False)
    assert not node.file("a", "order").exists()


async def test_a_task_that_is_stopped_between_two_programs_does_not_complete(node):
    node.assign("a", MAIN, task=steps(WAITS), **of_a_run())
    [pid] = await node.written("a", "up")
    await node.stop()
    node.file("a", "go").touch()
    await until(lambda: not alive(int(pid)))
    await node.start()
    node.assign("a", MAIN, task=steps(WAITS), run=False)
    assert outcome(await node.finished("a")) == (TaskState.STOPPED, None, None, False)


async def test_a_step_s_timeout_and_a_run_s_both_apply(node):
    node.assign("a", MAIN, task=steps(WAITS, timeout="300ms"), **of_a_run(timeout="1h"))
    node.assign("b", MAIN, task=steps(WAITS, timeout="1h"), slot=2, **of_a_run(timeout="400ms"))
    for uid, limit in (("a", "300ms"), ("b", "400ms")):
        end = await node.finished(uid)
        assert (end.state, end.cause) == (TaskState.FAILED, Cause.TIMEOUT)
        assert end.reason == f"init step init-1: it timed out after {limit}"


async def test_a_step_s_timeout_does_not_reach_the_main_program(node, monkeypatch):
    monkeypatch.setattr(timeouts, "LEASE_MARGIN", 0.2)
    node.assign("a", sh("sleep 1.5"), task=steps("true", timeout="1s"))
    assert (await node.finished("a")).state is TaskState.COMPLETED


async def test_a_run_began_if_any_step_did(node):
    node.assign("a", MAIN, task={"init": [{"command": ["/no/such"]}]}, **of_a_run())
    node.assign("b", ["/no/such"], task=steps("true"), slot=2, **of_a_run())
    first, second = await node.finished("a"), await node.finished("b")
    assert outcome(first) == (TaskState.FAILED, Cause.START, None, True)
    assert first.reason.startswith("init step init-1: ")
    assert outcome(second) == (TaskState.FAILED, Cause.START, None, False)


async def test_a_fence_covers_a_step_without_the_agent(node):
    node.assign("a", MAIN, task=steps(WAITS), fence=5)
    up = node.file("a", "up")
    await until(lambda: node.renew(ago=3) and up.exists() and up.read_text())
    await node.stop()
    await until(lambda: not alive(int(up.read_text())))
    await node.start()
    assert (await node.finished("a")).cause is Cause.FENCED


async def test_a_step_that_is_lost_with_its_runner_is_not_repeated(node):
    node.assign("a", MAIN, task=steps(f"echo step >> order; {FOREVER}"), **of_a_run())
    await node.written("a", "order")
    kill_runner(node)
    assert outcome(await node.finished("a")) == (TaskState.ORPHANED, None, None, False)
    assert await node.written("a", "order") == ["step"]


async def test_a_staged_task_runs_no_step_and_its_program_may_come_from_one(node):
    task = steps(f"echo '#!/bin/sh\n{FOREVER}' > app; chmod +x app")
    node.assign("a", ["./app"], task=task, run=False, prepare=True)
    await node.reaches("a", lambda now: now.prepared)
    assert not node.file("a", "app").exists()
    node.assign("a", ["./app"], task=task)
    await node.ready("a")


async def test_a_step_s_image_is_checked_before_anything_starts(node, busybox_image):
    task = {"image": busybox_image, "pull": "never", "init": [{"image": "localhost/absent:1"}]}
    node.assign("a", MAIN, task=task, awaits_images=True)
    end = await node.finished("a")
    assert outcome(end) == (TaskState.FAILED, Cause.PULL, None, True)
    assert end.reason.startswith("init step init-1: ")
