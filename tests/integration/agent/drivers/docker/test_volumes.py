"""Volumes, and the `VOLUME`s and files that an image has at their paths."""

import subprocess

import pytest

from covey.agent.drivers.base import End, Mount
from covey.agent.drivers.docker.containers.launcher import Launcher
from tests.support.agent.driver import FOREVER, NOW
from tests.support.agent.process_driver import needs_root
from tests.support.docker.containers import containers_of, earlier_container
from tests.support.docker.engine import DATABASE, OWNERS, built_image, folder, link
from tests.support.waiting import until


@pytest.fixture(scope="module")
def database(docker_socket):
    with built_image(docker_socket, "VOLUME /var/lib/db/data /cache", files=DATABASE) as image:
        yield image


@pytest.fixture
def volume(rig):
    path = rig.directory / "volumes" / "v1"
    path.mkdir(parents=True)
    return path


def using(image, source, target="/var/lib/db", user=None, **mount):
    mounts = (Mount(source=source, target=target, **mount),)
    return {"program": {"image": image, "user": user}, "mounts": mounts}


async def test_a_new_volume_starts_as_the_image_has_it_and_keeps_all_beneath(rig, database, volume):
    first = f"cd /var/lib/db; {OWNERS} . seed data; echo row > data/table; echo mine > seed"
    assert await rig.output("a", first, **using(database, volume)) == [
        ". 999:999 750",
        "seed 999:999 600",
        "data 999:999 700",
    ]
    assert "the image's VOLUME /cache is not kept" in rig.driver.observe("a").warning
    await rig.driver.remove("a")
    again = "cat /db/seed /db/data/table"
    assert await rig.output("b", again, **using(rig.image, volume, "/db")) == ["mine", "row"]
    second = f"cd /var/lib/db; cat seed data/table; {OWNERS} ."
    assert await rig.output("c", second, **using(database, volume)) == [
        "mine",
        "row",
        ". 999:999 750",
    ]
    assert [path.name for path in volume.parent.iterdir()] == ["v1"]


async def test_the_image_s_links_hide_no_volume(rig, database, volume):
    await rig.output("a", "echo row > /var/lib/db/data/table", **using(database, volume, "/db"))
    assert (volume / "data/table").read_text() == "row\n"
    assert (volume / "seed").stat().st_uid == 999
    assert "VOLUME /cache is not kept" in rig.driver.observe("a").warning


async def test_a_host_path_keeps_all_beneath_and_a_volume_may_lie_beneath_too(
    rig, database, volume
):
    host = rig.directory / "host"
    host.mkdir()
    script = f"echo row > /var/lib/db/data/table; ls /var/lib/db; {OWNERS} /var/lib/db/data"
    said = await rig.output("a", script, **using(database, host, own=False))
    assert said == ["data", "/var/lib/db/data 999:999 700"]
    assert ((host / "data/table").read_text(), host.stat().st_uid) == ("row\n", 0)
    await rig.output("b", "echo hot > /cache/kept/x", **using(database, volume, "/cache/kept"))
    assert (volume / "x").read_text() == "hot\n"
    assert "VOLUMEs /cache, /var/lib/db/data are not" in rig.driver.observe("b").warning


async def test_a_sidecar_shares_the_data_and_takes_no_volume_from_its_owner(rig, database, volume):
    await rig.running(
        "a", f"echo row > /var/lib/db/data/table; echo up; {FOREVER}", **using(database, volume)
    )
    await rig.logged("a", "up")
    read = "cat /var/lib/db/data/table"
    assert await rig.output("a.copy", read, **using(database, volume, first=False)) == ["row"]
    await rig.output("a.other", "true", **using(rig.image, volume, user="app", first=False))
    rig.driver.stop("a", NOW)
    assert (await rig.gone("a")).exit_code == 143
    await rig.output("mistake", "true", **using(database, volume, user="app"))
    assert volume.stat().st_uid == 999


async def test_a_volume_that_covey_handed_over_follows_the_task_s_user(rig, volume):
    for user in ("app", "nobody"):
        await rig.output(user, f"touch /data/{user}", **using(rig.image, volume, "/data", user))
    assert volume.stat().st_uid == 65534


async def test_a_link_out_of_the_volume_is_not_mounted(rig, database, volume, tmp_path):
    (volume / "data").symlink_to(tmp_path)
    seen = await rig.run("a", "true", **using(database, volume))
    assert (seen.end, "is a link out of the volume" in seen.reason) == (End.UNSTARTABLE, True)


@pytest.mark.parametrize("collected", [False, True])
async def test_data_that_an_earlier_release_left_in_an_anonymous_volume_is_migrated(
    rig, database, volume, collected
):
    def writing(uid, then):
        script = f"cd /var/lib/db/data; echo {uid} > table; chown 999 table; echo up; {then}"
        return earlier_container(rig, uid, database, ["sh", "-c", script], {"/var/lib/db": volume})

    await rig.close()
    with writing("older", "true"), writing("last", FOREVER):
        await rig.open()
        await rig.logged("last", "up")
        await rig.gone("older")
        await rig.driver.remove("older")
        rig.driver.stop("last", NOW)
        await rig.gone("last")
        if collected:
            await rig.driver.remove("last")
        script = f"cd /var/lib/db/data; cat table; {OWNERS} . table"
        said = await rig.output("new", script, **using(database, volume))
    assert said == ["last", ". 999:999 700", "table 999:0 644"]


async def test_mount_points_within_mounts_are_made_first(rig, volume):
    (key := rig.directory / "key").write_text("sesame\n")
    mounts = (
        Mount(source=key, target="etc/key", read_only=True),
        Mount(source=volume, target="/data", read_only=True),
        Mount(source=key, target="/data/key", read_only=True),
    )
    assert await rig.output("a", "cat $SHARED/etc/key /data/key", mounts=mounts) == ["sesame"] * 2


async def test_that_data_is_migrated_after_a_secret_was_removed_and_to_any_image(
    rig, database, volume
):
    (secret := rig.directory / "secret").write_text("sesame")
    command = ["sh", "-c", "echo rows > /var/lib/db/data/table"]
    await rig.close()
    with earlier_container(rig, "old", database, command, {"/var/lib/db": volume, "/key": secret}):
        await rig.open()
        await rig.gone("old")
        secret.unlink()
        mounts = (Mount(source=volume, target="/var/lib/db"),)
        assert await rig.output("new", "cat /var/lib/db/data/table", mounts=mounts) == ["rows"]


async def test_a_declared_volume_may_be_an_absolute_link_within_its_volume(rig, volume):
    files = {"db": folder(), "db/v1": folder(), "db/data": link("/db/v1")}
    with built_image(rig.socket, "VOLUME /db/data", files=files) as image:
        await rig.output("a", "touch /db/data/table", **using(image, volume, "/db"))
    assert (volume / "v1/table").exists()


async def test_each_volume_remembers_its_own_user(rig, volume):
    (other := volume.with_name("v2")).mkdir()
    with built_image(rig.socket, "VOLUME /db/data", files={"db/data": folder()}) as image:
        for source, user in [(volume, "1000"), (other, "2000"), (volume, "1001")]:
            said = await rig.output(
                user, "stat -c %u /db/data", **using(image, source, "/db", user)
            )
            assert said == [user]


@needs_root
async def test_a_volume_that_is_a_bind_mount_is_filled_in_place(rig, database, volume):
    (disk := rig.directory / "disk").mkdir()
    subprocess.run(["mount", "--bind", disk, volume], check=True)
    try:
        await rig.output("a", "true", **using(database, volume))
    finally:
        subprocess.run(["umount", volume], check=True)
    assert (disk / "seed").read_text() == "from the image\n"


async def test_whatever_shares_a_host_path_is_paused_while_a_directory_in_it_is_mounted(
    rig, database, volume, monkeypatch
):
    def states():
        return [each["State"] for each in containers_of(rig) if each["State"] != "created"]

    async def create(*arguments):
        seen.append(states())
        return await original(*arguments)

    shared, seen, original = using(database, volume, own=False), [], Launcher._create
    rig.driver.start(rig.launch("one", f"echo up; {FOREVER}", **shared))
    await rig.logged("one", "up")
    monkeypatch.setattr(Launcher, "_create", create)
    await rig.output("two", "true", **shared)
    assert seen == [["paused"]]
    await until(lambda: sorted(states()) == ["exited", "running"])
