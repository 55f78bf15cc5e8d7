"""A task of several processes, on a real supervisor."""

import pytest

from covey.schemas.errors import CoveyError
from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, alive, sh
from tests.support.waiting import until


def with_sidecar(script, **fields):
    return {"sidecars": {"proxy": {"command": sh(script), **fields}}}


def needs(file):
    return {"command": ["test", "-e", file], "interval": "100ms"}


async def test_they_share_ports_and_directory_and_are_ready_together(node, free_port):
    script = f"echo $COVEY_PORT_HTTP {{{{.Ports.http}}}} > port; echo beside; {FOREVER}"
    task = with_sidecar(script, check=needs("go")) | {"ports": {"http": {}}}
    port = free_port()
    node.assign("a", sh(f"echo main; {FOREVER}"), task=task, ports={"http": port})
    assert await node.written("a", "port") == [str(port)] * 2
    await node.reaches("a", lambda now: now.reason.startswith("sidecar proxy: waiting for its"))
    assert not any(report.ready for report in node.history["a"])
    node.file("a", "go").touch()
    await node.ready("a")

    assert await until(lambda: node.log("a", sidecar="proxy")) == ["beside"]
    assert await until(lambda: node.log("a")) == ["main"]
    assert 'no sidecar "prxy"' in (await node.page("a", sidecar="prxy")).error
    with pytest.raises(CoveyError, match="no sidecar"):
        await node.supervisor.attach("a", "other", ["true"], None)


@pytest.mark.parametrize("code", [0, 3])
async def test_a_sidecar_that_ends_fails_the_task_by_name(node, code):
    node.assign("a", sh(FOREVER), task=with_sidecar(f"{UNTIL_GO}; echo oops >&2; exit {code}"))
    pid = (await node.ready("a")).pid
    await until(node.file("a", "").exists)
    node.file("a", "go").touch()
    end = await node.finished("a")
    assert (end.state, end.cause, end.exit_code) == (TaskState.FAILED, Cause.EXIT, code)
    assert end.reason == f"sidecar proxy: exited with code {code}"
    assert await node.log("a", sidecar="proxy") == ["oops"]
    assert not alive(pid)


async def test_a_sidecar_that_cannot_start_or_fails_its_check_is_named(node):
    node.assign("a", sh(FOREVER), task={"sidecars": {"proxy": {"command": ["/no/such"]}}})
    check = needs("go") | {"failures": 1, "startPeriod": "0s"}
    node.assign("b", sh(FOREVER), task=with_sidecar(FOREVER, check=check), slot=2)
    for uid, cause in (("a", Cause.START), ("b", Cause.CHECK)):
        end = await node.finished(uid)
        assert (end.cause, end.reason.partition(":")[0]) == (cause, "sidecar proxy")


async def test_sidecars_stop_after_the_main_program(node):
    def script(name, pause):
        leave = f"sleep {pause}; echo {name} >> order; exit"
        return f"trap '{leave}' TERM; echo >> up; while :; do sleep 0.05; done"

    arguments = {"command": sh(script("main", 0.3)), "task": with_sidecar(script("proxy", 0))}
    node.assign("a", **arguments)
    await node.written("a", "up", lines=2)
    node.assign("a", **arguments, run=False)
    assert (await node.finished("a")).state is TaskState.STOPPED
    assert await node.written("a", "order") == ["main", "proxy"]


async def test_a_main_program_that_completes_takes_its_sidecars_along(node):
    node.assign("a", sh(UNTIL_GO), task=with_sidecar(f"echo $$ > pid; {FOREVER}"))
    [pid] = await node.written("a", "pid")
    node.file("a", "go").touch()
    assert (await node.finished("a")).state is TaskState.COMPLETED
    assert not alive(int(pid))


async def test_a_restart_in_mid_start_and_an_update_in_place_start_nothing_twice(node):
    script = f"echo $$ >> pids; {FOREVER}"
    node.assign("a", sh(script), task=with_sidecar(script))
    await node.restart()
    node.assign("a", sh(script), task=with_sidecar(script))
    await node.ready("a")
    pids = await node.written("a", "pids", lines=2)

    await node.restart()
    node.assign("a", sh(script), task=with_sidecar(script, check=needs("pids")), version=2)
    assert node.report("a").version == 1, "the new check has given no result yet"
    await node.reaches("a", lambda now: now.version == 2 and now.ready)
    assert await node.written("a", "pids") == pids
    assert all(alive(int(pid)) for pid in pids)


async def test_a_fence_covers_sidecars_without_the_agent(node):
    script = f"echo $$ >> pids; {FOREVER}"
    node.assign("a", sh(script), task=with_sidecar(script), fence=5)
    await until(lambda: node.renew() and node.report("a").ready)
    pids = node.file("a", "pids")
    await until(lambda: node.renew() and pids.exists() and len(pids.read_text().split()) == 2)
    await node.stop()
    await until(lambda: not any(alive(int(pid)) for pid in pids.read_text().split()))
    await node.start()
    assert (await node.finished("a")).cause is Cause.FENCED
