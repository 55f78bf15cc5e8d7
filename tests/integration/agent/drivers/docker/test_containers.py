"""What only containers have."""

import shutil

import psutil

from covey.agent.drivers.base import End, Mount, Published
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.system import live_pid
from covey.schemas.manifest.models.program import Capabilities, Resources
from covey.schemas.objects.task import Cause
from tests.support.agent.driver import FOREVER, NOW, TIMEOUT, opened
from tests.support.docker.containers import SERVE, containers_of, fetch
from tests.support.docker.engine import built_image, engine_client, file
from tests.support.waiting import until


async def test_networks(rig, free_port):
    published, direct = free_port(), free_port()
    ports = (Published(host=published, container=80, protocol="tcp", address="127.0.0.1"),)
    await rig.running("host", SERVE(direct))
    await rig.running("a", SERVE(80), network="bridge", ports=ports)
    for port in (published, direct):
        assert await until(lambda port=port: fetch(port), TIMEOUT) == "hello\n"
    beside = {"network": "bridge", "beside": "a"}
    assert await rig.output("a.side", "wget -qO- 127.0.0.1:80", **beside) == ["hello"]
    clash = await rig.run("b", network="bridge", ports=ports)
    assert (clash.end, str(published) in clash.reason) == (End.UNSTARTABLE, True)


async def test_limits_and_an_out_of_memory_kill(rig):
    limits = Resources(cpu=0.5, memory=32 * 1024 * 1024)
    hog = "exec dd if=/dev/zero of=/dev/null bs=200M count=1"
    seen = await rig.run("a", hog, program={"limits": limits})
    assert (seen.end, seen.cause, seen.exit_code) == (End.EXITED, Cause.OUT_OF_MEMORY, 137)
    with engine_client(rig.socket) as engine:
        given = engine.get(f"/containers/{containers_of(rig)[0]['Id']}/json").json()["HostConfig"]
    assert given["CpuQuota"] / given["CpuPeriod"] == 0.5
    assert given["LogConfig"]["Config"]["max-file"] == "5"
    assert (await rig.run("b", "kill -9 $$", program={"limits": limits})).cause is None


async def test_entrypoint_directory_read_only_root_and_capabilities(rig):
    program = {
        "entrypoint": ("sh", "-c"),
        "working_dir": "/etc",
        "read_only": True,
        "capabilities": Capabilities(add=("NET_ADMIN",), drop=("ALL",)),
    }
    script = "pwd; touch /no 2>&1; touch /data/no 2>&1; grep CapEff /proc/self/status"
    mounts = (Mount(source=rig.directory / "docker", target="/data", read_only=True, own=False),)
    assert await rig.output("a", command=(script,), program=program, mounts=mounts) == [
        "/etc",
        "touch: /no: Read-only file system",
        "touch: /data/no: Read-only file system",
        "CapEff:\t0000000000001000",
    ]


async def test_an_images_own_user_entrypoint_and_command(rig):
    lines = ("USER app", 'ENTRYPOINT ["echo", "from"]', 'CMD ["the image"]')
    with built_image(rig.socket, *lines) as image:
        assert await rig.output("a", command=(), program={"image": image}) == ["from the image"]
        program = {"image": image, "entrypoint": ()}
        assert await rig.output("b", "touch $SHARED/mine && id -u", program=program) == ["1234"]


async def test_an_images_own_init_is_pid_1(rig):
    files = {"init": file("#!/bin/sh\necho $$ $1\n", 0o755)}
    with built_image(rig.socket, 'ENTRYPOINT ["/init"]', files=files) as image:
        assert await rig.output("a", command=("up",), program={"image": image}) == ["1 up"]
        assert containers_of(rig)[0]["Image"] == image
        assert await rig.output("b", "echo $PPID", program={"image": image, "entrypoint": ()}) == [
            "1"
        ]


async def test_an_images_own_health_check(rig):
    check = "if [ -e $SHARED/sick ]; then echo disk full; exit 1; fi; [ -e $SHARED/well ]"
    options = "--interval=200ms --start-period=10m --retries=1"
    with built_image(rig.socket, f"HEALTHCHECK {options} CMD {check}") as image:
        assert (await rig.running("a", program={"image": image})).healthy is False
        rig.cue("well")
        await rig.seen("a", lambda seen: seen.healthy)
        rig.cue("sick")
        seen = await rig.seen("a", lambda seen: seen.unhealthy)
        assert (seen.healthy, seen.unhealthy) == (False, "exited with code 1: disk full")


async def test_agents_that_share_an_engine_keep_to_their_own(rig, tmp_path):
    mine = await rig.running("a")
    assert mine.healthy is None
    async with opened(tmp_path / "other", rig.socket, rig.image) as other:
        assert list(other.driver.uids()) == []
        await other.run("a", "true")
        await other.driver.remove("a")
        assert containers_of(other) == []
    assert [container["State"] for container in containers_of(rig)] == ["running"]
    assert live_pid(DockerFiles(rig.directory).watchdog) is None

    await rig.close()
    shutil.rmtree(DockerFiles(rig.directory).records)
    await rig.open()
    assert rig.driver.observe("a").pid == mine.pid
    with engine_client(rig.socket) as engine:
        engine.delete(f"/containers/{containers_of(rig)[0]['Id']}", params={"force": 1})
    await rig.gone("a")


async def test_a_killed_watchdog_is_replaced_and_the_last_leaves_with_its_work(rig):
    files = DockerFiles(rig.directory)
    rig.lease("a", 600)
    await rig.running("a", FOREVER, leased=True)
    first = live_pid(files.watchdog)
    psutil.Process(first).kill()
    await until(lambda: live_pid(files.watchdog) not in (None, first), TIMEOUT)
    rig.driver.stop("a", NOW)
    assert (await rig.gone("a")).end is End.STOPPED
    await rig.close()
    await until(lambda: live_pid(files.watchdog) is None, TIMEOUT)
