"""Which signal a container gets, and that it reaches the user's program."""

import asyncio

import pytest

from covey.agent.drivers.base import End
from covey.agent.drivers.docker.shutdown import stop_containers
from covey.schemas.manifest.models.task import Stop
from tests.support.agent.driver import LONG, NOW
from tests.support.docker.containers import containers_of, earlier_container
from tests.support.docker.engine import (
    built_image,
    derived_image,
    engine_client,
    file,
    with_libraries,
)

# Its own child shows whether the signal went further than the program.
SERVE = """#!/bin/sh
sleep 600 >/dev/null &
for each in TERM INT QUIT; do
  trap "echo got $each; sleep 0.3; kill -0 $! && echo clean; exit 7" $each
done
echo up
wait
"""
FILES = {"bin/serve": file(SERVE, 0o755)}


@pytest.fixture(scope="module")
def shells(docker_socket):
    dash = FILES | with_libraries("/bin/dash", "bin/dash")
    dash["bin/sh"] = dash["bin/dash"]
    with (
        built_image(docker_socket, files=FILES) as busybox,
        built_image(docker_socket, files=dash) as debian,
        derived_image(docker_socket, debian, StopSignal="SIGINT") as interrupted,
    ):
        yield {"busybox": busybox, "dash": debian, "SIGINT": interrupted}


async def serving(rig, uid, image, command=("serve",), **fields):
    fields = {"stop": Stop(grace=LONG)} | fields
    await rig.running(uid, command=command, program={"image": image}, **fields)
    await rig.logged(uid, "up")


async def stopped(rig, uid):
    rig.driver.stop(uid, NOW)
    return (await rig.gone(uid)).exit_code, await rig.lines(uid)


@pytest.mark.parametrize("shell", ["dash", "busybox"])
async def test_the_program_behind_a_shell_gets_the_signal_and_its_grace(rig, shells, shell):
    codes = {
        "true && serve $PORT": 7,
        "serve; echo too late": 7,
        "(serve; echo too late) && echo too late": 143,
        "serve | cat": 0,
        "serve | while read line; do echo $line; done": 0,
        "sleep 600 | serve": 7,
        "true\nexec serve": 7,
    }

    async def run(uid, text):
        await serving(rig, uid, shells[shell], ("/bin/sh", "-c", text))
        return text, await stopped(rig, uid)

    results = await asyncio.gather(*(run(f"t{n}", text) for n, text in enumerate(codes)))
    assert dict(results) == {text: (codes[text], ["up", "got TERM", "clean"]) for text in codes}


async def test_the_image_s_signal_is_the_default_however_it_is_stopped(rig, shells):
    image, behind_shell = shells["SIGINT"], ("/bin/sh", "-c", "true && serve")
    quit_ = Stop(signal="SIGQUIT", grace=LONG)
    await serving(rig, "own", image, stop=quit_)
    with engine_client(rig.socket) as engine:
        config = engine.get(f"/containers/{containers_of(rig)[0]['Id']}/json").json()["Config"]
    assert config["StopSignal"] == "SIGQUIT"
    assert await stopped(rig, "own") == (7, ["up", "got QUIT", "clean"])

    await asyncio.gather(
        serving(rig, "plain", image),
        serving(rig, "edited", image, stop=quit_),
        serving(rig, "dev", image, behind_shell),
    )
    rig.driver.configure("edited", Stop(grace=LONG))
    interrupted = (7, ["up", "got INT", "clean"])
    assert [await stopped(rig, uid) for uid in ("plain", "edited")] == [interrupted] * 2
    await rig.close()
    await asyncio.to_thread(stop_containers, rig.directory)
    await rig.open()
    assert await stopped(rig, "dev") == interrupted


async def test_the_watchdog_gives_the_image_s_signal_to_the_program(rig, shells):
    rig.lease("a", 4)
    await serving(rig, "a", shells["SIGINT"], ("/bin/sh", "-c", "true && serve"), leased=True)
    await rig.close()
    with engine_client(rig.socket) as engine:
        await asyncio.to_thread(engine.post, f"/containers/{containers_of(rig)[0]['Id']}/wait")
    await rig.open()
    assert (await rig.gone("a")).end is End.FENCED
    assert await rig.lines("a") == ["up", "got INT", "clean"]


async def test_a_container_of_an_earlier_release_tells_its_build_and_takes_its_signal(rig, shells):
    await rig.close()
    with earlier_container(rig, "a", shells["SIGINT"], ["/bin/sh", "-c", "true && serve"]):
        await rig.open()
        assert rig.driver.observe("a").image == shells["SIGINT"]
        await rig.logged("a", "up")
        assert await stopped(rig, "a") == (7, ["up", "got INT", "clean"])
