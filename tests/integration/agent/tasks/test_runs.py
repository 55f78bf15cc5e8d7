"""A run's task on a real supervisor: what decides its outcome, and its timeout."""

import socket

import pytest

from covey.agent.drivers.docker.containers.records import load_containers
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.tasks import timeouts
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, alive, sh
from tests.support.agent.runs import of_a_run
from tests.support.docker.engine import engine_client
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.timeout(240)

SLEEPS = "echo > up; while :; do sleep 0.05; done"
EXITS_CLEANLY = sh(f"trap 'exit 0' TERM; {SLEEPS}")


def outcome(report):
    return report.state, report.cause, report.exit_code, report.unstarted


async def test_it_times_out_across_a_restart_whatever_its_exit_code(node, program):
    node.assign("a", EXITS_CLEANLY, task=program, **of_a_run(timeout="2s"))
    await node.written("a", "up")
    await node.restart()
    end = await node.finished("a")
    assert outcome(end) == (TaskState.FAILED, Cause.TIMEOUT, 0, False)
    assert end.reason == "it timed out after 2s"


async def test_it_times_out_while_the_agent_is_dead(node, program, monkeypatch):
    stubborn = sh(f"trap 'echo > warned' TERM; {SLEEPS}")
    task = program | {"stop": {"grace": "500ms"}}
    monkeypatch.setattr(timeouts, "LEASE_MARGIN", 1)
    node.assign("a", stubborn, task=task, **of_a_run(timeout="2s"))
    await node.written("a", "up")
    pid = (await node.running("a")).pid
    await node.stop()
    await until(lambda: not alive(pid))
    assert node.file("a", "warned").exists()
    await node.start()
    assert outcome(await node.finished("a")) == (TaskState.FAILED, Cause.TIMEOUT, 137, False)


async def test_a_stopped_task_does_not_complete_though_it_exits_cleanly(node, program):
    lingers = sh(f"trap 'echo > warned; {UNTIL_GO}; exit 0' TERM; {SLEEPS}")
    node.assign("a", lingers, task=program, **of_a_run())
    await node.written("a", "up")
    node.assign("a", lingers, task=program, run=False)
    await node.written("a", "warned")
    await node.stop()
    node.file("a", "go").touch()
    await node.start()
    assert outcome(await node.finished("a")) == (TaskState.STOPPED, None, 0, False)


async def test_a_task_that_ended_while_its_agent_was_away_completes(node, program):
    node.assign("a", sh(UNTIL_GO), task=program, **of_a_run(timeout="1h"))
    pid = (await node.running("a")).pid
    await node.stop()
    node.file("a", "go").touch()
    await until(lambda: not alive(pid))
    await node.start()
    node.assign("a", sh(UNTIL_GO), task=program, run=False)
    assert outcome(await node.finished("a")) == (TaskState.COMPLETED, None, 0, False)


async def test_a_task_that_ends_just_before_it_is_stopped_completes(node, program, request):
    node.assign("a", sh(UNTIL_GO), task=program, **of_a_run())
    pid = (await node.running("a")).pid
    node.file("a", "go").touch()
    eventually(lambda: not alive(pid))  # It blocks, so the agent does not learn of the exit.
    if program:
        with engine_client(request.getfixturevalue("docker_socket")) as engine:
            container = load_containers(DockerFiles(node.directory))["a"].id
            engine.post(f"/containers/{container}/wait")
    node.assign("a", sh(UNTIL_GO), task=program, run=False)
    assert (await node.finished("a")).state is TaskState.COMPLETED


async def test_no_sidecar_ends_or_fails_it(node):
    never = {"command": ["false"], "failures": 1, "startPeriod": "0s"}
    sidecars = {
        "sick": {"command": sh(FOREVER), "check": never},
        "crashes": {"command": ["false"]},
        "missing": {"command": ["/no/such"]},
    }
    node.assign("a", sh(UNTIL_GO), task={"sidecars": sidecars}, **of_a_run())
    await node.reaches("a", lambda now: now.reason.startswith("sidecar sick: check failed"))
    await until(lambda: node.supervisor.drivers.process.observe("a.crashes").gone)
    assert node.report("a").state is TaskState.RUNNING
    node.file("a", "go").touch()
    assert outcome(await node.finished("a")) == (TaskState.COMPLETED, None, 0, False)


async def test_its_own_check_applies(node):
    never = {"command": ["false"], "failures": 1, "startPeriod": "0s"}
    node.assign("a", EXITS_CLEANLY, task={"check": never}, **of_a_run())
    assert (await node.finished("a")).cause is Cause.CHECK


async def test_a_missing_program_never_began_unlike_one_that_a_shell_misses(node, program):
    node.assign("a", ["/no/such"], task=program, **of_a_run())
    node.assign("b", sh("/no/such"), task=program, slot=2, **of_a_run())
    assert outcome(await node.finished("a")) == (TaskState.FAILED, Cause.START, None, True)
    assert outcome(await node.finished("b")) == (TaskState.FAILED, Cause.EXIT, 127, False)


async def test_a_task_that_is_refused_or_cancelled_in_time_never_began(node):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        ports = {"http": holder.getsockname()[1]}
        node.assign("a", sh(FOREVER), task={"ports": {"http": {}}}, ports=ports, **of_a_run())
        assert outcome(await node.finished("a")) == (TaskState.FAILED, Cause.PORT_TAKEN, None, True)
    node.assign("b", sh(FOREVER), **of_a_run())
    node.assign("b", sh(FOREVER), run=False)
    assert outcome(await node.finished("b")) == (TaskState.STOPPED, None, None, True)


async def test_a_failed_pull_never_began(node, busybox_image):
    node.assign("a", [], task={"image": "localhost/absent:1", "pull": "never"}, **of_a_run())
    assert outcome(await node.finished("a")) == (TaskState.FAILED, Cause.PULL, None, True)


async def test_an_early_exit_is_not_blamed_on_a_port_that_was_taken_meanwhile(node, free_port):
    port = free_port()
    fails = sh(f"{UNTIL_GO}; exit 3")
    node.assign("a", fails, task={"ports": {"http": {}}}, ports={"http": port}, **of_a_run())
    await node.running("a")
    with socket.create_server(("127.0.0.1", port)):
        node.file("a", "go").touch()
        assert outcome(await node.finished("a")) == (TaskState.FAILED, Cause.EXIT, 3, False)
