import os
import signal
import socket
import time

import psutil
import pytest

from covey.agent.drivers.process.runner.control import runner_pid
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, alive, python, sh
from tests.support.waiting import until

# It leaves the session, loses its parent and drops its environment.
DAEMON = """
import os, signal, sys
if not os.fork():
    os.setsid()
    if not os.fork():
        signal.signal(signal.SIGTERM, signal.%s)
        os.execve("/bin/sh", ["sh", "-c", "echo $$ > daemon; exec sleep 300"], {})
    os._exit(0)
os.execvp("sh", ["sh", "-c", %r])
"""


async def test_a_task_is_reported_once_and_started_once_however_often_it_is_assigned(node):
    for _ in range(3):
        node.assign("a", sh(f"echo $$ >> starts; {FOREVER}"), version=4)
    report = await node.ready("a")
    node.assign("a", sh(f"echo $$ >> starts; {FOREVER}"), version=4)
    assert await node.written("a", "starts") == [str(report.pid)]
    assert (report.state, report.version) == (TaskState.RUNNING, 4)
    assert node.history["a"] == [report]


@pytest.mark.parametrize(
    ("script", "state", "code", "reason"),
    [
        ("true", TaskState.COMPLETED, 0, "exited with code 0"),
        ("exit 3", TaskState.FAILED, 3, "exited with code 3"),
        ("kill -9 $$", TaskState.FAILED, 137, "killed by SIGKILL"),
    ],
)
async def test_an_exit_is_reported_with_its_code(node, script, state, code, reason):
    node.assign("a", sh(script))
    report = await node.finished("a")
    assert (report.state, report.exit_code, report.reason) == (state, code, reason)
    assert not report.ready


async def test_a_failure_s_output_stays_on_the_node(node):
    node.assign("a", sh("echo oops >&2; exit 1"))
    report = await node.finished("a")
    assert report.cause is Cause.EXIT
    assert "oops" not in repr(node.history)
    assert await node.log("a") == ["oops"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["no-such-program"], "command not found: no-such-program"),
        (["/dev/null"], "cannot run /dev/null: permission denied"),
        (["echo", "a\0b"], "cannot run echo: embedded null byte"),
    ],
)
async def test_a_command_that_cannot_start_says_why(node, command, reason):
    node.assign("a", command)
    report = await node.finished("a")
    assert (report.state, report.cause, report.reason) == (TaskState.FAILED, Cause.START, reason)


async def test_a_uid_cannot_lead_out_of_the_directory(node):
    node.assign("../escape", ["true"])
    assert node.history["../escape"][0].cause is Cause.START
    assert not (node.directory / "escape").exists()


async def test_a_task_gets_its_variables_and_none_of_the_agents(idle_node, monkeypatch, free_port):
    monkeypatch.setenv("COVEY_JOIN_SECRET", "hidden")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hidden")
    node, port = idle_node, free_port()
    await node.start()
    task = {"env": {"ID": "[{{.Task.Slot}}]{{.Node.Address}}{{x}}"}, "ports": {"a-b": {}}}
    command = sh("env; echo ARG={{.Ports.a-b}}; echo CWD=$(pwd -P); echo FILES=$(ls -A); cat")
    node.assign("a", command, task=task, ports={"a-b": port}, slot=None)
    await node.finished("a")
    env = dict(line.split("=", 1) for line in await node.log("a"))
    await node.stop()
    runner_env = psutil.Process(runner_pid(node.directory)).environ()
    assert "hidden" not in [*env.values(), *runner_env.values()]
    assert (env["ID"], env["ARG"], env["FILES"]) == ("[]127.0.0.1{{x}}", str(port), "")
    assert {name: value for name, value in env.items() if name.startswith("COVEY_")} == {
        "COVEY_NAMESPACE": "default",
        "COVEY_SERVICE": "web",
        "COVEY_TASK": "web.a",
        "COVEY_SLOT": "",
        "COVEY_EPOCH": "7",
        "COVEY_NODE": "node-1",
        "COVEY_REGION": "east",
        "COVEY_PORT_A_B": str(port),
        "COVEY_TASK_DIR": env["CWD"],
    }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGUSR1])
async def test_a_task_does_not_inherit_an_ignored_signal(idle_node, number):
    handler = signal.signal(number, signal.SIG_IGN)
    try:
        await idle_node.start()
    finally:
        signal.signal(number, handler)
    idle_node.assign("a", ["sleep", "300"])
    os.kill((await idle_node.running("a")).pid, number)
    assert (await idle_node.finished("a")).exit_code == 128 + number
    await idle_node.stop()


async def test_a_stop_uses_the_tasks_signal_and_ends_readiness_at_once(node):
    command = sh(f"trap '{UNTIL_GO}; exit 7' USR1; echo > up; while :; do sleep 0.02; done")
    task = {"stop": {"signal": "SIGUSR1", "grace": "1m"}}
    node.assign("a", command, task=task)
    await node.written("a", "up")
    await node.ready("a")
    node.assign("a", command, task=task, run=False)
    assert (node.report("a").state, node.report("a").ready) == (TaskState.RUNNING, False)
    node.file("a", "go").touch()
    report = await node.finished("a")
    assert (report.state, report.exit_code) == (TaskState.STOPPED, 7)


async def test_a_ready_task_is_signalled_only_after_its_stop_delay(node):
    task = {"stop": {"delay": "300ms"}}
    node.assign("a", sh(FOREVER), task=task)
    await node.ready("a")
    asked = time.monotonic()
    node.assign("a", sh(FOREVER), task=task, run=False)
    assert (await node.finished("a")).exit_code == 128 + signal.SIGTERM
    assert time.monotonic() - asked >= 0.3


@pytest.mark.parametrize(("on_sigterm", "grace"), [("SIG_DFL", "1m"), ("SIG_IGN", "200ms")])
async def test_a_stop_reaches_a_daemonized_child_and_no_other_task(node, on_sigterm, grace):
    command, task = python(DAEMON % (on_sigterm, FOREVER)), {"stop": {"grace": grace}}
    for uid in "ab":
        node.assign(uid, command, task=task)
    (own,), (other,) = [await node.written(uid, "daemon") for uid in "ab"]
    node.assign("a", command, task=task, run=False)
    assert (await node.finished("a")).state is TaskState.STOPPED
    assert not alive(int(own))
    assert alive(int(other))


async def test_a_child_keeps_its_grace_after_its_parent_has_gone(node):
    child = f'trap "{UNTIL_GO}; echo > saved; exit" TERM; echo > up; while :; do sleep 0.02; done'
    command, task = sh(f"sh -c '{child}' & wait"), {"stop": {"grace": "1m"}}
    node.assign("a", command, task=task)
    await node.written("a", "up")
    pid = (await node.running("a")).pid
    node.assign("a", command, task=task, run=False)
    await until(lambda: not alive(pid))
    node.file("a", "go").touch()
    await node.finished("a")
    assert node.file("a", "saved").exists()


async def test_leftovers_are_dead_before_an_exit_is_reported(node):
    node.assign("a", python(DAEMON % ("SIG_IGN", UNTIL_GO)))
    (daemon,) = await node.written("a", "daemon")
    node.file("a", "go").touch()
    assert (await node.finished("a")).state is TaskState.COMPLETED
    assert not alive(int(daemon))


async def test_a_task_called_off_before_it_starts_never_does(node):
    node.assign("a", sh(FOREVER), run=False)
    assert node.report("a").state is TaskState.STOPPED
    await node.restart()
    node.assign("a", sh(FOREVER))
    assert (node.report("a").state, node.report("a").pid) == (TaskState.STOPPED, None)


async def test_an_unassigned_task_is_stopped_and_freed_and_never_runs_again(node):
    node.assign("a", sh(f"mkdir -p d/e; chmod 500 d; echo hi; echo > up; {FOREVER}"))
    node.assign("b", sh(FOREVER))
    await node.written("a", "up")
    node.supervisor.retain({"b"})
    await until(lambda: node.report("a") is None)
    assert node.history["a"][-1].state is TaskState.STOPPED
    assert list(node.directory.rglob("a")) == []
    await node.restart()
    node.assign("a", sh(FOREVER))
    assert node.report("a").state is TaskState.ORPHANED
    assert node.report("b").ready


async def test_a_task_that_started_before_and_has_no_record_is_orphaned(node):
    node.assign("a", sh(FOREVER), started_before=True)
    assert [report.state for report in node.history["a"]] == [TaskState.ORPHANED]


async def test_hundreds_of_tasks_start_and_stop(node):
    for number in range(300):
        node.assign(f"t{number}", ["sleep", "300"])
    await until(lambda: all(report.ready for report in node.supervisor.reports()))
    pids = {report.pid for report in node.supervisor.reports()}
    assert {child.pid for child in psutil.Process(runner_pid(node.directory)).children()} == pids
    node.supervisor.retain(set())
    await until(lambda: not node.supervisor.reports())
    assert len(pids) == 300
    assert not any(map(alive, pids))


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize("fixed", [False, True])
async def test_a_held_port_is_named_and_only_a_fixed_one_is_blamed(node, protocol, fixed):
    with socket.socket(type=socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM) as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        task = {"ports": {"p": {"protocol": protocol, "host": port if fixed else None}}}
        node.assign("a", sh(FOREVER), task=task, ports={"p": port})
    report = node.report("a")
    assert report.cause is (Cause.START if fixed else Cause.PORT_TAKEN)
    assert str(port) in report.reason


async def test_a_port_in_time_wait_is_not_held(node):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        port = listener.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)) as client:
            listener.accept()[0].close()
            client.recv(1)
    node.assign("a", ["true"], task={"ports": {"p": {}}}, ports={"p": port})
    assert (await node.finished("a")).state is TaskState.COMPLETED


async def test_a_port_taken_while_the_task_starts_is_not_its_failure(node, free_port):
    port, task = free_port(), {"ports": {"p": {}}, "check": {"command": ["false"]}}
    node.assign("a", sh(f"{UNTIL_GO}; exit 1"), task=task, ports={"p": port})
    await node.running("a")
    with socket.create_server(("127.0.0.1", port)):
        node.file("a", "go").touch()
        report = await node.finished("a")
    assert (report.cause, report.exit_code) == (Cause.PORT_TAKEN, 1)
