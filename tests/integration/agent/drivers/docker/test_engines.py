"""Engines that are set up otherwise, and those that cannot be used."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from covey.agent.drivers.base import Mount
from covey.agent.drivers.docker.engine.finder import EngineFinder
from tests.support.agent.driver import opened
from tests.support.docker.engine import DATABASE, OWNERS, built_image
from tests.support.docker.private_engine import own_engine
from tests.support.waiting import until

NOBODY = 65534


async def assert_users_have_their_files(rig, **fields):
    """With an image that has `DATABASE`."""
    for user, ids in (("root", "0:0"), ("app", "1234:2345")):
        new, seeded, key = (rig.directory / user / name for name in ("new", "seeded", "key"))
        new.mkdir(parents=True)
        seeded.mkdir()
        key.write_text("sesame\n")
        key.chmod(0o400)
        mounts = (
            Mount(source=new, target="/new"),
            Mount(source=seeded, target="/var/lib/db"),
            Mount(source=key, target="key", read_only=True),
        )
        script = f"set -e; cd $SHARED; touch {user} /new/x; cat key; {OWNERS} key /var/lib/db/seed"
        said = await rig.output(user, script, mounts=mounts, program={"user": user}, **fields)
        assert said == ["sesame", f"key {ids} 400", "/var/lib/db/seed 999:999 600"]

    (tree := rig.directory / "tree").mkdir()
    for name in ("a", "b"):
        (tree / name).write_text(f"{name}\n")
    mounts = (Mount(source=tree, target="/t", read_only=True, unpacked=True, owner=(70, 71)),)
    said = await rig.output("tree", f"cat /t/*; {OWNERS} /t/*", mounts=mounts, **fields)
    assert said == ["a", "b", "/t/a 70:71 644", "/t/b 70:71 644"]
    shutil.rmtree(tree)  # Even an agent that is not root can still delete it.


@contextmanager
def as_nobody():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    os.setresgid(NOBODY, NOBODY, 0)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


@pytest.fixture
def more_ids(short_path):
    """Shell that gives `nobody` subordinate ids, in the Engine's own mount namespace."""
    short_path.chmod(0o711)
    os.chown(short_path, NOBODY, NOBODY)
    (short_path / "etc").mkdir()
    for name in ("subuid", "subgid"):
        (short_path / "etc" / name).write_text("nobody:200000:65536\n")
    return "mount -t overlay overlay -o lowerdir=$0/etc:/etc /etc"


async def test_an_engine_with_userns_remap(short_path, more_ids):
    with (
        own_engine(short_path, more_ids, **{"userns-remap": "nobody:nogroup"}) as engine,
        built_image(engine.socket, "VOLUME /var/lib/db/data", files=DATABASE) as image,
    ):
        async with opened(short_path / "root", engine.socket, image) as rig:
            await assert_users_have_their_files(rig, network="bridge")
            assert (rig.directory / "app/new/x").stat().st_uid == 201234
        os.chown(engine.socket, NOBODY, NOBODY)
        with as_nobody():
            async with opened(short_path / "nobody", engine.socket, image) as rig:
                await assert_users_have_their_files(rig, network="bridge")
                # This agent cannot look into the volume, and still mounts no link from it.
                volume = {"source": rig.directory / "root/seeded"}
                relink = "rmdir /v/data && ln -s /covey /v/data"
                mounts = (Mount(target="/v", **volume),)
                await rig.output("relink", relink, mounts=mounts, network="bridge")
                mounts = (Mount(target="/var/lib/db", **volume),)
                assert (
                    "is a link"
                    in (await rig.run("b", "true", mounts=mounts, network="bridge")).reason
                )


async def test_a_rootless_engine(short_path, more_ids):
    if not all(map(shutil.which, ["rootlesskit", "newuidmap"])):
        pytest.skip("needs a rootless Engine: apt-get install rootlesskit uidmap")
    under = (
        "setpriv --reuid nobody --regid nogroup --clear-groups env HOME=$0 XDG_RUNTIME_DIR=$0 "
        "rootlesskit --state-dir $0/kit --copy-up /run unshare --net"
    )
    with (
        own_engine(short_path, more_ids, under) as engine,
        built_image(engine.socket, "VOLUME /var/lib/db/data", files=DATABASE) as image,
        as_nobody(),
    ):
        async with opened(short_path / "agent", engine.socket, image) as rig:
            await assert_users_have_their_files(rig)
            assert (rig.directory / "app/new/x").stat().st_uid == 201233


async def test_a_socket_that_cannot_be_opened_is_named(short_path, monkeypatch):
    path = short_path / "docker.sock"
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    finder = EngineFinder(short_path, "auto")
    assert f"There is no socket at {path}" in await finder.problem()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
    assert f"does not answer at {path}" in await finder.problem()
    short_path.chmod(0o711)
    path.chmod(0o660)
    shutil.chown(path, group="daemon")
    with as_nobody():
        problem = await finder.problem()
    assert f"nobody, which has no permission to open {path}" in problem
    assert "add it to the group daemon" in problem
    monkeypatch.setenv("DOCKER_HOST", "ssh://elsewhere")
    assert "not a unix:// address" in await finder.problem()


async def test_an_engine_that_works_is_no_problem(docker_socket, tmp_path):
    finder = EngineFinder(tmp_path, str(docker_socket))
    assert (await finder.answers(), await finder.problem()) == (True, None)
    assert (await finder.data_root()).is_absolute()


async def test_podman_is_refused_by_name(short_path):
    if os.geteuid() != 0 or not shutil.which("podman"):
        pytest.skip("needs root and Podman: apt-get install podman")
    finder = EngineFinder(short_path, str(short_path / "socket"))
    serve = (
        'for each in /run /var/lib /dev/shm; do mount -t tmpfs tmpfs "$each" || exit; done'
        " && exec podman --storage-driver vfs system service --time 0 unix://$0/socket"
    )
    command = ["unshare", "--net", "--mount", "sh", "-c", serve, short_path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as podman:

        async def named():
            return "is Podman's socket" in await finder.problem()

        try:
            await until(named)
            assert not await finder.answers()
        finally:
            podman.kill()
