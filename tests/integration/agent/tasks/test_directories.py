"""Secrets and configs as directories, and with owners, on a real supervisor."""

import os
import stat

import pytest

from covey.agent.drivers.process.driver import ProcessDriver
from covey.schemas.archive import Entry, pack
from covey.schemas.objects.task import TaskState, VolumeHold
from tests.support.agent.node import FOREVER, sh
from tests.support.agent.process_driver import needs_root
from tests.support.docker.engine import OWNERS, built_image, file, folder
from tests.support.waiting import until

pytestmark = pytest.mark.timeout(240)

SCRIPT = b"#!/bin/sh\necho ran\n"
SITE = pack([Entry("empty"), Entry("page", b"hello\n"), Entry("run", SCRIPT, executable=True)])
VALUES = {"secret/site": SITE, "secret/none": pack([]), "config/script": SCRIPT}


@pytest.fixture(autouse=True)
def strict_umask():
    earlier = os.umask(0o077)
    yield
    os.umask(earlier)


async def output(node, script, task, **fields):
    node.assign("a", sh(f"set -e; {script}"), task=task, secrets=VALUES, restart="never", **fields)
    end = await node.finished("a")
    assert end.exit_code == 0, (end.reason, await node.log("a"))
    await until(lambda: not list((node.directory / "private").iterdir()))
    return await node.log("a")


async def test_a_container_s_directory_hides_the_image_s_and_holds_other_mounts(
    node, docker_socket
):
    files = {name: folder() for name in ("site", "site/cache", "none")}
    files |= {name: file("old\n") for name in ("site/old", "site/cache/old", "none/old")}
    script = """find /site /none | sort | xargs; /site/page; touch /site/data/x /site/tmp/x
        touch /site/x 2>/dev/null || echo read-only; su app -c '/site/run; /site/more/script'"""
    with built_image(docker_socket, "VOLUME /site/cache", files=files) as image:
        task = {
            "image": image,
            "secrets": [{"name": name, "directory": f"/{name}"} for name in ("site", "none")],
            "configs": [
                {"name": "script", "file": f"/site/{path}", "mode": "0755"}
                for path in ("page", "more/script")
            ],
            "volumes": [{"name": "data", "path": "/site/data"}],
            "tmpfs": [{"path": "/site/tmp"}],
            "init": [{"command": ["/site/run"]}],
        }
        said = await output(node, script, task, volumes={"data": VolumeHold(uid="v")})
    inside = ["cache", "data", "empty", "more", "more/script", "page", "run", "tmp"]
    assert said[0].split() == ["/none", "/site", *(f"/site/{name}" for name in inside)]
    assert said[1:] == ["ran", "read-only", "ran", "ran"]


@needs_root
async def test_a_container_s_files_have_their_owners_wherever_they_are(node, busybox_image):
    task = {
        "image": busybox_image,
        "user": "app",
        "secrets": [
            {"name": "site", "directory": "/data/site", "owner": "1234:7", "mode": "0600"},
            {"name": "site", "directory": "/plain"},
        ],
        "configs": [
            {"name": "script", "file": "/script", "mode": "0755", "owner": "70"},
            {"name": "script", "file": "/etc/group", "mode": "0644", "owner": "0:71"},
            {"name": "script", "file": "/data/own", "mode": "0644"},
        ],
        "volumes": [{"name": "data", "path": "/data"}],
    }
    expected = [
        *("/data/site 1234:7 755", "/data/site/page 1234:7 600", "/data/site/run 1234:7 700"),
        *("/plain/page 0:0 644", "/script 70:0 755", "/etc/group 0:71 644"),
        "/data/own 1234:2345 644",
    ]
    script = f"/script; {OWNERS} {' '.join(line.split()[0] for line in expected)}"
    said = await output(node, script, task, volumes={"data": VolumeHold(uid="v")})
    assert said == ["ran", *expected]


@needs_root
async def test_processes_of_different_users_share_a_directory(node):
    uses = {
        "secrets": [{"name": "site", "directory": "/etc/site"}],
        "configs": [{"name": "script", "file": "script", "owner": "70:71", "mode": "0555"}],
    }
    look = f"etc/site/run; ./script; {OWNERS} -L script; touch etc/site/x 2>&1 | grep -c Read-only"
    task = uses | {
        "user": "nobody",
        "init": [{"command": ["etc/site/run"]}],
        "sidecars": {"side": uses | {"command": sh(f"({look}) > side; {FOREVER}")}},
    }
    node.assign("a", sh(f"({look}) > main; {FOREVER}"), task=task, secrets=VALUES)
    for name in ("main", "side"):
        assert await node.written("a", name, 4) == ["ran", "ran", "script", "70:71", "555", "1"]
    closed = node.directory / "private/a/directories"
    assert stat.S_IMODE(closed.stat().st_mode) == 0o700, "the node's other users stay out"


@pytest.mark.parametrize("prepare", [True, False])
async def test_a_value_that_is_no_directory_fails_the_preflight_or_the_task(node, prepare):
    task = {"configs": [{"name": "script", "directory": "site"}]}
    node.assign("a", sh(FOREVER), task=task, secrets=VALUES, prepare=prepare)
    end = await node.finished("a")
    assert (end.state, end.pid) == (TaskState.FAILED, None)
    assert end.reason.startswith("config script is not a packed directory; apply it from")


async def test_a_node_that_cannot_mount_gives_a_process_a_link(node, monkeypatch):
    monkeypatch.setattr(ProcessDriver, "enforces_read_only", False)
    task = {"secrets": [{"name": "site", "directory": "site"}], "init": [{"command": ["site/run"]}]}
    assert await output(node, "test -L site; cat site/page", task) == ["hello"]


async def test_an_agent_that_is_not_root_cannot_give_a_process_s_file_away(node, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    task = {"configs": [{"name": "script", "file": "script", "owner": "70"}]}
    node.assign("a", sh(FOREVER), task=task, secrets=VALUES, prepare=True)
    assert "to user 70: the agent is not root" in (await node.finished("a")).reason
