"""What is found out before a container's predecessor stops."""

import asyncio
from dataclasses import replace

import pytest

from covey.agent.drivers.base import Mount, Published, Unstartable
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.program import Capabilities, Resources
from covey.schemas.manifest.models.volume_use import VolumeUse
from covey.schemas.objects.task import Cause
from tests.support.docker.containers import containers_of
from tests.support.docker.engine import built_image, engine_client, file, folder, link

FILES = {
    "usr/share/passwd": file("root:x:0:0::/:\napp:x:1234:2345::/:\n"),
    "etc/passwd": link("../usr/share/passwd"),
    "opt/notes": file("not a program"),
    "app": link("/data/current"),
}


@pytest.fixture(scope="module")
def image(docker_socket):
    with built_image(docker_socket, files=FILES) as name:
        yield name


async def preflight(rig, **fields):
    return await rig.driver.preflight(rig.launch("a", **fields), lambda _: None)


async def test_what_cannot_start_is_found_and_nothing_is_left(rig, image):
    elsewhere = Published(host=1, container=1, protocol="tcp", address="192.0.2.1", chosen=True)
    mistakes = {
        "no user ada": {"program": {"user": "ada"}},
        "no group staff": {"program": {"user": "app:staff"}},
        "cannot run serv: No such file": {"command": ("serv",)},
        "cannot run ./sh: No such file": {"program": {"entrypoint": ("./sh",)}},
        "cannot run /opt/notes: Permission denied": {"command": ("/opt/notes",)},
        "cannot run sh: No such file": {"env": {"PATH": "/opt"}},
        "cannot run pg_isreddy: No such": {"program": {"check": Check(command=("pg_isreddy",))}},
        "/opt/notes, which is a file": {
            "program": {"volumes": (VolumeUse(name="d", path="/opt/notes"),)}
        },
        "6MB": {"program": {"limits": Resources(memory=1024 * 1024)}},
        "CAP_FLY": {"program": {"capabilities": Capabilities(drop=("FLY",))}},
        "192.0.2.1 is not an address of this node": {"ports": (elsewhere,)},
    }
    for words, fields in mistakes.items():
        with pytest.raises(Unstartable, match=words) as raised:
            await preflight(
                rig, **fields | {"program": {"image": image, **fields.get("program", {})}}
            )
        assert raised.value.cause is Cause.START
    assert (containers_of(rig), list(rig.driver.uids())) == ([], [])


async def test_what_a_mount_may_bring_is_not_missed(rig, image):
    absent = rig.directory / "absent"
    mounts = tuple(Mount(source=absent, target=at) for at in ("/data", "/etc/passwd", "/bin/tool"))
    for command in ("/app/run", "tool", "/covey/task/run"):
        await preflight(
            rig, command=(command,), mounts=mounts, program={"image": image, "user": "ada"}
        )
    await preflight(rig, command=("./sh",), program={"image": image, "working_dir": "/bin"})
    assert not absent.exists()


async def test_a_linked_passwd_file_is_read(rig, image):
    program = {"image": image, "user": "app"}
    await preflight(rig, program=program)
    assert await rig.output("a", "touch $SHARED/mine && id -u", program=program) == ["1234"]


async def test_tasks_that_are_alike_share_one_check(rig, monkeypatch):
    engine, requests = rig.driver._engine, []
    call = engine.call
    monkeypatch.setattr(
        engine, "call", lambda *args, **query: requests.append(args[1]) or call(*args, **query)
    )
    launch = rig.launch("a")
    alike = [
        replace(launch, uid=f"t{n}", command=("echo", str(n)), env={"N": str(n)}) for n in range(20)
    ]
    builds = await asyncio.gather(*(rig.driver.preflight(each, print) for each in alike))
    builds.append(await rig.driver.preflight(alike[0], print))
    with engine_client(rig.socket) as client:
        assert set(builds) == {client.get(f"/images/{rig.image}/json").json()["Id"]}
    assert requests.count("/containers/create") == 1


async def test_an_id_is_run_where_the_node_has_it_and_the_tag_elsewhere(rig, image):
    other, own = await preflight(rig, program={"image": image}), await preflight(rig)
    assert (await rig.run("a", "test -e /opt/notes", pinned_image=other)).exit_code == 0
    await rig.run("b", "true", pinned_image="sha256:" + "0" * 64)
    assert [rig.driver.observe(uid).image for uid in "ab"] == [other, own]


async def test_a_command_above_a_linked_directory_is_not_refused(rig):
    files = {"opt/release/1": folder(), "opt/release/run": file("", 0o755)}
    with built_image(
        rig.socket, "WORKDIR /app", files=files | {"app": link("/opt/release/1")}
    ) as name:
        assert await preflight(rig, program={"image": name}, command=("../run",))
