"""Tasks that are prepared while their slot's earlier task runs, and the pins of their images."""

import socket

import pytest

from covey.schemas.objects.task import Cause, TaskState, VolumeHold
from tests.support.agent.node import FOREVER, python, sh
from tests.support.docker.engine import built_image, engine_client
from tests.support.waiting import until

STAGED = {"run": False, "prepare": True}
COUNTED = sh(f"echo $$ >> starts; {FOREVER}")
QUICK = {"stop": {"signal": "SIGKILL"}}
KEY = {"secrets": [{"name": "key", "env": "KEY"}]}


def prepared(node, uid):
    return node.reaches(uid, lambda report: report.prepared or report.state.finished)


async def test_a_staged_task_is_prepared_without_a_lease_and_starts_once_released(node):
    node.assign("old", sh(FOREVER))
    old = await node.ready("old")
    task = {
        "volumes": [{"name": "data", "path": "data"}],
        "secrets": [{"name": "key", "file": "key"}],
    }
    given = {"task": task, "fence": 3600, "volumes": {"data": VolumeHold(uid="v1")}}
    node.assign("new", COUNTED, **STAGED, **given)
    assert node.report("new").reason.startswith("waiting for secret")
    node.assign("new", COUNTED, **STAGED, **given, secrets={"secret/key": b"x"})
    report = await prepared(node, "new")
    assert (report.state, report.prepared, report.pid) == (TaskState.STARTING, True, None)
    node.renew()
    assert not node.supervisor.drivers.process.has_lease("new")
    assert node.report("old") == old
    for made in ("volumes/v1", "private/new", "tasks/new"):
        assert not (node.directory / made).exists()

    node.assign("new", COUNTED, **given)
    node.renew()
    assert not (await node.ready("new")).prepared
    assert await node.written("new", "starts") == [str(node.report("new").pid)]


@pytest.mark.parametrize(
    ("fields", "cause", "reason"),
    [
        ({"task": {"command": ["no-such-program"]}}, Cause.START, "no-such-program"),
        ({"task": {"sidecars": {"x": {"command": ["nope"]}}}}, Cause.START, "sidecar x: "),
        ({"task": {"user": "no-such-user"}}, Cause.START, "no-such-user"),
        ({"task": KEY, "secrets": {"secret/key": b"a\0b"}}, Cause.START, "NUL"),
        ({"task": {"volumes": [{"host": "/no/such", "path": "x"}]}}, Cause.START, "/no/such"),
        (
            {
                "task": {"volumes": [{"name": "data", "path": "x"}]},
                "volumes": {"data": VolumeHold(uid="v1", used=True)},
            },
            Cause.VOLUME,
            "is missing",
        ),
    ],
)
async def test_what_would_keep_a_task_from_starting_fails_it_while_staged(
    node, fields, cause, reason
):
    node.assign("a", COUNTED, **STAGED, **fields)
    end = await prepared(node, "a")
    assert (end.state, end.cause) == (TaskState.FAILED, cause)
    assert reason in end.reason
    assert not any(report.prepared for report in node.history["a"])


async def test_a_permission_holds_only_in_its_namespace(idle_node):
    node = idle_node
    node.options = {"allows": frozenset({"process:team-a"})}
    await node.start()
    node.assign("a", sh(FOREVER), namespace="team-a")
    node.assign("b", sh(FOREVER), namespace="team-b")
    node.assign("c", sh(FOREVER), namespace="team-b", **STAGED)
    running = await node.ready("a")
    assert [node.report(uid).cause for uid in "bc"] == [Cause.PERMISSION] * 2
    assert node.report("b").reason.endswith("--allow process:team-b")

    node.options = {"allows": frozenset()}
    await node.restart()
    node.assign("a", sh(FOREVER), namespace="team-a")
    assert node.report("a") == running
    await node.stop()


@pytest.mark.parametrize("declared", [True, False])
async def test_only_the_slot_s_earlier_task_may_hold_a_staged_task_s_port(
    node, declared, free_port
):
    port = free_port()
    listen = f"import socket; s = socket.create_server(('', {port})); print(flush=True); s.accept()"
    wants = {"task": {"ports": {"p": {"host": port}}}, "ports": {"p": port}}
    node.assign("old", python(listen), **wants if declared else {})
    await until(lambda: node.log("old"))
    node.assign("next", COUNTED, **STAGED, **wants)
    node.assign("other", COUNTED, **STAGED, **wants, slot=2)
    assert (await prepared(node, "next")).prepared
    assert (await prepared(node, "other")).reason == f"port {port} (p) is held by another process"


async def test_another_process_on_a_new_port_is_found_before_the_old_task_stops(node):
    node.assign("old", sh(FOREVER))
    await node.ready("old")
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        node.assign(
            "a", COUNTED, **STAGED, task={"ports": {"p": {"host": port}}}, ports={"p": port}
        )
        assert (await prepared(node, "a")).cause is Cause.START


@pytest.mark.parametrize("how", ["stopped", "unassigned"])
async def test_a_prepared_task_that_is_called_off_ends_as_stopped(node, how):
    node.assign("a", COUNTED, **STAGED)
    await prepared(node, "a")
    if how == "stopped":
        node.assign("a", COUNTED, run=False)
    else:
        node.supervisor.retain(set())
    end = node.history["a"][-1]
    assert (end.state, end.prepared, end.pid) == (TaskState.STOPPED, False, None)


async def test_an_assignment_to_prepare_never_stops_a_task_that_has_started(node):
    node.assign("a", COUNTED, fence=3600)
    node.renew()
    before = await node.ready("a")
    await node.restart()
    node.assign("a", COUNTED, fence=3600, **STAGED)
    node.assign("b", COUNTED, **STAGED)
    await prepared(node, "b")
    assert node.report("a") == before


async def test_a_task_reports_its_images_and_runs_the_pinned_build(node, docker_socket):
    says = sh(f"echo $BUILD > $COVEY_TASK_DIR/build; {FOREVER}")
    with (
        built_image(docker_socket, "ENV BUILD=tagged") as tag,
        built_image(docker_socket, "ENV BUILD=pinned") as other,
        engine_client(docker_socket) as engine,
    ):
        tagged, pinned = (engine.get(f"/images/{each}/json").json()["Id"] for each in (tag, other))
        task = QUICK | {"image": tag}
        node.assign("a", says, task=task, awaits_images=True)
        node.assign("b", says, task=task, awaits_images=True, slot=2, **STAGED)
        for uid in "ab":
            report = await node.reaches(uid, lambda report: report.images)
            assert (report.images, report.prepared, report.pid) == ({tag: tagged}, False, None)

        node.assign("a", says, task=task, images={tag: pinned})
        node.assign("b", says, task=task, images={tag: pinned}, slot=2, **STAGED)
        assert (await prepared(node, "b")).images == {tag: pinned}
        assert await node.written("a", "build") == ["pinned"]
        running = await node.ready("a")
        assert running.images == {tag: pinned}

        await node.restart()
        node.assign("a", says, task=task, awaits_images=True)
        assert node.report("a") == running


async def test_a_sidecar_s_missing_image_fails_the_staged_task(node, busybox_image):
    sidecar = {"image": "localhost/covey-test:no-such-tag", "pull": "never"}
    node.assign("a", COUNTED, task={"image": busybox_image, "sidecars": {"x": sidecar}}, **STAGED)
    end = await prepared(node, "a")
    assert (end.cause, end.reason.startswith("sidecar x: ")) == (Cause.PULL, True)
    assert not list(node.supervisor.drivers.uids())
