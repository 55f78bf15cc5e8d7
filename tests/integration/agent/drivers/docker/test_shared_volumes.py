"""Volumes that several tasks use at once, and directories inside volumes."""

import asyncio

import pytest

from covey.agent.drivers.base import End, Mount
from tests.support.agent.process_driver import needs_root
from tests.support.docker.engine import DATABASE, built_image, file, folder

MANY = {"site": folder(), **{f"site/{number}": file("x") for number in range(300)}}
APP = {"app": folder(), "app/top": file("top\n"), "app/files": folder(), "app/files/0": file("x")}


@pytest.fixture(scope="module")
def seeded(docker_socket):
    with built_image(docker_socket, files=DATABASE | MANY | APP) as image:
        yield image


@pytest.fixture
def volume(rig):
    path = rig.directory / "volumes" / "v1"
    path.mkdir(parents=True)
    return path


def using(image, source, target, user=None, **mount):
    shared = Mount(source=source, target=target, shared=True, first=False, **mount)
    return {"program": {"image": image, "user": user}, "mounts": (shared,)}


async def test_a_running_task_sees_all_of_a_later_image_s_files_at_once(rig, seeded, volume):
    watch = "echo up; until [ -e /d/0 -o -e /d/150 -o -e /d/299 ]; do :; done; ls /d | wc -l"
    await rig.running("first", watch, **using(rig.image, volume, "/d"))
    await rig.logged("first", "up")
    assert await rig.output("later", "ls /site | wc -l", **using(seeded, volume, "/site")) == [
        "300"
    ]
    await rig.gone("first")
    assert await rig.lines("first") == ["up", "300"]
    assert [path.name for path in volume.parent.iterdir()] == ["v1"]


async def test_tasks_that_start_together_fill_it_once(rig, seeded, volume):
    script = "ls /site | grep -vc mine; echo > /site/mine-{}"
    starts = (rig.output(u, script.format(u), **using(seeded, volume, "/site")) for u in "abc")
    assert await asyncio.gather(*starts) == [["300"]] * 3
    assert len(list(volume.iterdir())) == 303


@needs_root
async def test_a_sub_path_that_came_first_gets_a_later_image_s_files(rig, seeded, volume):
    watch = "echo up; until [ -e /d/0 ]; do usleep 10000; done; ls /d | wc -l"
    await rig.running("first", watch, **using(rig.image, volume, "/d", sub_path="files"))
    await rig.logged("first", "up")
    assert await rig.output("later", "ls /app", **using(seeded, volume, "/app")) == ["files", "top"]
    await rig.gone("first")
    assert await rig.lines("first") == ["up", "1"]


@needs_root
async def test_mounts_within_each_other_do_not_count_as_its_data(rig, seeded, volume):
    unpacked, secret = rig.directory / "unpacked", rig.directory / "secret"
    unpacked.mkdir()
    (unpacked / "a").write_text("a\n")
    secret.write_text("b\n")
    fields = using(rig.image, volume, "/d")
    fields["program"]["tmpfs"] = [{"path": "/d/conf/run"}]
    fields["mounts"] += (
        Mount(source=unpacked, target="/d/conf", read_only=True, unpacked=True),
        Mount(source=secret, target="/d/conf/run/b", read_only=True),
        Mount(source=volume, target="/d/conf/logs", shared=True, first=False, sub_path="x/y"),
    )
    script = "cd /d/conf; echo c > run/c; touch logs/made; cat a run/b run/c"
    assert await rig.output("first", script, **fields) == ["a", "b", "c"]
    later = using(seeded, volume, "/app")
    assert await rig.output("later", "cd /app; cat top; ls x/y; rm top files/0", **later) == [
        "top",
        "made",
    ]
    assert await rig.output("again", "ls /app", **later) == ["conf", "files", "x"]


@needs_root
async def test_it_keeps_its_first_owner(rig, seeded, volume):
    await rig.output("a", "true", **using(rig.image, volume, "/d", "nobody"))
    await rig.output("b", "true", **using(seeded, volume, "/var/lib/db", "999"))
    await rig.output("c", "true", **using(rig.image, volume, "/d", "app"))
    assert (volume.stat().st_uid, (volume / "seed").stat().st_uid) == (65534, 999)


@needs_root
async def test_a_new_one_takes_the_image_s_owner_and_mode(rig, seeded, volume):
    await rig.output("a", "true", **using(seeded, volume, "/var/lib/db/data"))
    assert (volume.stat().st_uid, volume.stat().st_mode & 0o777) == (999, 0o700)


async def test_a_sub_path_is_made_from_the_image_and_shows_nothing_else(rig, seeded, volume):
    (volume / "other").write_text("")
    mounted = using(seeded, volume, "/var/lib/db", sub_path="apps/db")
    assert await rig.output("a", "cd /var/lib/db; echo 1 > row; ls", **mounted) == [
        "data",
        "row",
        "seed",
    ]
    assert (volume / "apps/db/row").read_text() == "1\n"


@pytest.mark.parametrize("sub_path", ["link", "link/inner"])
async def test_a_sub_path_through_a_link_is_refused(rig, volume, sub_path):
    outside = rig.directory / "outside"
    outside.mkdir()
    (volume / "link").symlink_to(outside)
    seen = await rig.run("a", "true", **using(rig.image, volume, "/d", sub_path=sub_path))
    assert (seen.end, "is a link or a file" in seen.reason) == (End.UNSTARTABLE, True)
    assert not any(outside.iterdir())


async def test_a_running_task_cannot_swap_a_sub_path_for_a_link(rig, volume):
    outside = rig.directory / "outside"
    outside.mkdir()
    (outside / "marker").write_text("")
    swap = f"cd /d; mkdir real; ln -s {outside} link; echo up; while :; do "
    swap += "for each in real link; do mv -T $each sub; usleep 20000; mv -T sub $each; done; done"
    await rig.running("swapper", swap, **using(rig.image, volume, "/d"))
    await rig.logged("swapper", "up")
    for uid in "abcd":
        mounted = using(rig.image, volume, "/d", sub_path="sub")
        seen = await rig.run(uid, "test ! -e /d/marker", **mounted)
        assert seen.exit_code == 0 or "is a link or a file" in seen.reason
