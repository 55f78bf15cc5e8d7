"""Containers on a real supervisor and a real Engine."""

import asyncio
import socket

import pytest

from covey.schemas.objects.task import Cause, TaskState
from tests.support.agent.node import FOREVER, UNTIL_GO, sh
from tests.support.docker.engine import built_image, engine_client, with_health_check
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(240)

QUICK = {"stop": {"signal": "SIGKILL"}}
IN_DIRECTORY = "cd $COVEY_TASK_DIR"


async def test_a_sidecar_answers_on_the_bridge_and_the_proxy_alone_passes_no_check(
    node, busybox_image, free_port
):
    serve = f"{IN_DIRECTORY}; {UNTIL_GO}; exec httpd -f -p {{{{.Ports.http}}}}"
    tell = "echo $COVEY_PORT_HTTP $COVEY_HOST_PORT_HTTP $(cat /run/key) > told"
    task = QUICK | {
        "image": busybox_image,
        "user": "app",
        "secrets": [{"name": "key", "file": "/run/key"}],
        "ports": {"http": {"container": 8080}},
        "check": {"tcp": True, "interval": "200ms", "startPeriod": "5m"},
        "sidecars": {"server": {"image": busybox_image, "command": sh(serve)}},
    }
    port, command = free_port(), sh(f"{IN_DIRECTORY}; {tell}; {FOREVER}")
    node.assign("a", command, task=task, ports={"http": port}, secrets={"secret/key": b"sesame"})
    assert await node.written("a", "told") == ["8080", str(port), "sesame"]
    await node.reaches("a", lambda now: now.pid and "waiting for its check" in now.reason)
    assert not any(report.ready for report in node.history["a"])
    node.file("a", "go").touch()
    await node.ready("a")

    inside = await node.supervisor.attach("a", "server", ["pidof", "httpd"], None)
    assert (await inside.read()).data.split()[0].isdigit(), "only the sidecar runs httpd"
    await inside.close()


async def test_the_image_s_health_check_counts_unless_the_manifest_has_one(node, docker_socket):
    health = "HEALTHCHECK --interval=200ms --retries=1 CMD false"
    with built_image(docker_socket) as base, engine_client(docker_socket) as engine:
        image = with_health_check(engine, base, health)
        try:
            task = QUICK | {"image": image}
            node.assign("own", sh(FOREVER), task=task | {"check": {"command": ["true"]}}, slot=2)
            node.assign("image", sh(FOREVER), task=task)
            end = await node.finished("image")
            assert end.cause is Cause.CHECK
            assert end.reason.startswith("the image's health check failed")
            assert not any(report.ready for report in node.history["image"])
            await node.ready("own")
        finally:
            node.supervisor.retain(set())
            await until(lambda: not node.supervisor.reports())
            engine.delete(f"/images/{image}", params={"force": 1})


async def test_a_held_port_and_a_missing_image_are_told_apart(node, busybox_image):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        task = {"image": busybox_image, "ports": {"http": {}}}
        node.assign("a", sh(FOREVER), task=task, ports={"http": holder.getsockname()[1]})
        assert (await node.finished("a")).cause is Cause.PORT_TAKEN
    node.assign("b", [], task={"image": "localhost/covey-test:absent", "pull": "never"})
    assert (await node.finished("b")).cause is Cause.PULL


async def test_an_absent_engine_holds_up_no_process_and_orphans_no_container(
    node, busybox_image, docker_socket, tmp_path
):
    node.assign("box", sh(FOREVER), task=QUICK | {"image": busybox_image})
    pid = (await node.ready("box")).pid
    for number, setting in enumerate([str(tmp_path / "absent.sock"), "off"]):
        node.options = {"docker_socket": setting}
        await node.restart()
        node.assign(f"plain{number}", sh(FOREVER), service="plain")
        await node.ready(f"plain{number}")
        assert node.report("box").state is TaskState.RUNNING
    node.options = {"docker_socket": str(docker_socket)}
    await node.restart()
    assert (await node.ready("box")).pid == pid


async def test_a_start_that_an_agent_s_restart_cut_short_is_taken_up_again(node, busybox_image):
    task = QUICK | {"image": busybox_image}
    node.assign("first", sh("true"), task=task, slot=2)
    await node.finished("first")
    node.assign("a", sh(FOREVER), task=task)
    while not (seen := node.supervisor.drivers.docker.observe("a")):
        await asyncio.sleep(0)
    assert seen.preparing
    await node.restart()
    node.assign("a", sh(FOREVER), task=task)
    await node.ready("a")
