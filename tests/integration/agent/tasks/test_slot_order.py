import socket

import pytest

from covey.schemas.objects.task import TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, alive, python, sh
from tests.support.waiting import until

LINGERING = sh(f"trap '' TERM; echo > up; {UNTIL_GO}")
PATIENT = {"stop": {"grace": "1m"}}


@pytest.mark.parametrize("slot", [1, None])
@pytest.mark.parametrize("how", ["stopped", "unassigned", "restarted"])
async def test_a_task_waits_for_one_that_is_leaving_its_slot(node, how, slot):
    node.assign("old", LINGERING, task=PATIENT, slot=slot)
    await node.written("old", "up")
    pid = (await node.running("old")).pid
    if how == "unassigned":
        node.supervisor.retain(set())
    else:
        node.assign("old", LINGERING, task=PATIENT, slot=slot, run=False)
    if how == "restarted":
        await node.restart()
    node.assign("new", sh(FOREVER), slot=slot)
    others = {"b": {"slot": 2}, "c": {"service": "db"}, "d": {"namespace": "test"}}
    for uid, difference in others.items():
        node.assign(uid, sh(FOREVER), **{"slot": slot} | difference)
        await node.ready(uid)
    assert node.report("new").state is TaskState.STARTING
    assert "earlier task" in node.report("new").reason
    node.file("old", "go").touch()
    await node.ready("new")
    assert not alive(pid)


async def test_a_task_starts_beside_one_that_is_to_run_on(node):
    for uid in ("old", "new"):
        node.assign(uid, sh(FOREVER))
        await node.ready(uid)
    assert node.report("old").ready


async def test_a_port_held_by_the_task_that_is_leaving_is_no_failure(node, free_port):
    port = free_port()
    settings = {"task": PATIENT | {"ports": {"p": {"host": port}}}, "ports": {"p": port}}
    node.assign("old", LINGERING, **settings)
    await node.written("old", "up")
    node.assign("old", LINGERING, run=False, **settings)
    with socket.create_server(("127.0.0.1", port)):
        node.assign("new", sh(FOREVER), **settings)
    node.file("old", "go").touch()
    await node.ready("new")


async def test_finished_tasks_that_leave_the_set_leave_no_file_even_if_the_agent_was_away(node):
    for uid in ("gone", "kept"):
        node.assign(uid, python("open('data', 'w'); print('hello')"), fence=3600)
    node.renew()
    for uid in ("gone", "kept"):
        await node.finished(uid)
    assert len(list(node.directory.rglob("gone"))) == 4  # Directory, log, and two records.
    await node.restart()
    node.supervisor.retain({"kept"})
    await until(lambda: node.report("gone") is None)
    assert list(node.directory.rglob("gone")) == []
    assert await node.log("kept") == ["hello"]


async def test_a_task_that_a_rewound_store_places_again_on_other_ports_is_stopped(node, free_port):
    task, port = {"ports": {"http": {}}}, free_port()
    node.assign("a", sh(FOREVER), task=task, ports={"http": port})
    await node.running("a")
    node.assign("a", sh(FOREVER), task=task, ports={"http": port - 1})
    assert (await node.finished("a")).state is TaskState.STOPPED
