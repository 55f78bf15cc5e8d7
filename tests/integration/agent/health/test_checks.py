import signal

from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, alive, python, sh
from tests.support.waiting import until

SERVER = """
import http.server, os
address = ("127.0.0.1", int(os.environ["COVEY_PORT_HTTP"]))
http.server.HTTPServer(address, http.server.SimpleHTTPRequestHandler).serve_forever()
"""


def checked(**check):
    return {"check": {"interval": "30ms", "timeout": "20s", "failures": 10_000, **check}}


async def test_an_http_check_follows_the_server(node, free_port):
    task = {"ports": {"http": {}}, **checked(http="/ok")}
    node.assign("a", python(SERVER), task=task, ports={"http": free_port()})
    assert not (await node.reaches("a", lambda report: "status 404" in report.reason)).ready
    node.file("a", "ok").touch()
    assert (await node.ready("a")).reason == ""
    node.file("a", "ok").unlink()
    report = await node.reaches("a", lambda report: not report.ready)
    assert (report.state, report.reason) == (TaskState.RUNNING, "check failed: GET /ok: status 404")


async def test_a_tcp_check_passes_once_the_port_listens_without_waiting_an_interval(
    node, free_port
):
    task = {"ports": {"http": {}}, **checked(tcp=True, interval="1h")}
    node.assign("a", python(SERVER), task=task, ports={"http": free_port()})
    await node.ready("a")
    assert not node.history["a"][0].ready


async def test_misses_in_a_row_stop_the_task_as_failed(node):
    probe = sh('test -e "$NAME-{{.Task.Slot}}" || { echo sick; exit 2; }')
    task = {"env": {"NAME": "ok"}, **checked(command=probe, failures=3, startPeriod="1h")}
    node.assign("a", sh(f"touch ok-1; {FOREVER}"), task=task)
    pid = (await node.ready("a")).pid
    node.file("a", "ok-1").unlink()
    report = await node.finished("a")
    assert (report.state, report.cause) == (TaskState.FAILED, Cause.CHECK)
    assert report.reason == "check failed: exited with code 2"
    assert (await node.page("a")).check_output == "exited with code 2: sick"
    assert not alive(pid)


async def test_a_check_that_times_out_is_killed_with_its_children(node):
    probe = sh("sleep 300 & echo $! >> children; wait")
    node.assign("a", sh(FOREVER), task=checked(command=probe, timeout="200ms"))
    first, *_ = await node.written("a", "children", lines=2)
    assert not alive(int(first))
    assert "timed out after 0.2s" in node.report("a").reason
    assert alive(node.report("a").pid)


async def test_readiness_holds_across_a_restart_and_the_check_resumes(node):
    probe = sh("echo x >> probes; test -e ok")
    node.assign("a", sh(f"touch ok; {FOREVER}"), task=checked(command=probe))
    before = await node.ready("a")
    node.history.clear()
    await node.restart()
    assert node.report("a") == before
    await node.written("a", "probes", lines=len(await node.written("a", "probes")) + 2)
    assert node.history["a"] == [before]
    node.file("a", "ok").unlink()
    await node.reaches("a", lambda report: not report.ready)


async def test_a_new_version_is_reported_once_its_check_has_passed(node):
    node.assign("a", sh(FOREVER), task=checked(command=["true"]))
    pid = (await node.ready("a")).pid
    new = checked(command=["test", "-d", "."]) | {"stop": {"signal": "SIGUSR2"}}
    node.assign("a", sh(FOREVER), task=new, version=2)
    assert (node.report("a").version, node.report("a").ready) == (1, True)
    await node.reaches("a", lambda report: report.version == 2)
    assert {(r.ready, r.pid) for r in node.history["a"] if r.version == 2} == {(True, pid)}
    node.assign("a", sh(FOREVER), task={"stop": new["stop"]}, version=3)
    assert (node.report("a").version, node.report("a").ready) == (3, True)
    node.supervisor.retain(set())
    await until(lambda: node.report("a") is None)
    assert node.history["a"][-1].exit_code == 128 + signal.SIGUSR2


async def test_a_crash_loop_never_reads_ready_but_a_recovery_does(node):
    node.assign("crash", ["false"], restarted=True)
    node.assign("steady", sh(FOREVER), restarted=True)
    await node.finished("crash")
    await node.ready("steady")
    assert not any(report.ready for report in node.history["crash"])
