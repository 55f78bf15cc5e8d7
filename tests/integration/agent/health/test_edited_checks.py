"""A check that is edited in place must pass before it replaces the earlier one."""

from tests.support.agent.node import FOREVER, sh


def checked(script, **more):
    return {"check": {"command": sh(script), "interval": "30ms", "timeout": "20s", **more}}


async def test_a_mistyped_check_is_rejected_and_the_task_stays_ready(node):
    command, good = sh(f"touch ok; {FOREVER}"), checked("test -e ok", failures=10_000)
    node.assign("a", command, task=good)
    pid = (await node.ready("a")).pid
    node.history.clear()
    node.assign("a", command, task=checked("echo no such table; exit 4"), version=2)
    report = await node.reaches("a", lambda report: report.rejected)
    assert report.rejected.version == 2
    assert report.rejected.reason == "the new check failed: exited with code 4"
    assert {(each.ready, each.pid, each.version) for each in node.history["a"]} == {(True, pid, 1)}

    await node.restart()
    node.assign("a", command, task=checked("echo no such table; exit 4"), version=2)
    assert node.report("a") == report
    node.file("a", "ok").unlink()
    await node.reaches("a", lambda report: not report.ready)
    node.file("a", "ok").touch()
    await node.ready("a")

    node.assign("a", command, task=checked("echo no such table; exit 4"), version=3)
    assert node.report("a").rejected is None
    await node.reaches("a", lambda report: report.rejected)
    node.assign("a", command, task=good, version=4)
    assert (node.report("a").version, node.report("a").rejected) == (4, None)
    assert (await node.page("a")).check_output == "exited with code 4: no such table"


async def test_readiness_follows_the_earlier_check_until_the_new_one_passes(node):
    command = sh(f"touch old; {FOREVER}")
    node.assign("a", command, task=checked("test -e old", failures=1))
    await node.ready("a")
    node.assign("a", command, task=checked("test -e new", failures=10_000), version=2)
    await node.reaches("a", lambda report: report.ready and "the new check" in report.reason)
    node.file("a", "old").unlink()
    assert (await node.reaches("a", lambda report: not report.ready)).version == 1
    node.file("a", "new").touch()
    assert (await node.ready("a")).version == 2
