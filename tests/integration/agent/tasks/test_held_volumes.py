"""What a node keeps on disk about its volumes, on a real supervisor."""

import shutil

import pytest

from covey.schemas.objects.task import Cause, Sharing, VolumeHold
from covey.schemas.objects.volume_inventory import HeldVolume, VolumeOrders
from tests.support.agent.node import FOREVER, sh

TASK = {"volumes": [{"name": "data", "path": "data"}]}


def start(node, uid, volume, script=FOREVER, **fields):
    node.assign(uid, sh(script), task=TASK, volumes={"data": VolumeHold(uid=volume)}, **fields)


def held(node):
    inventory = node.supervisor.volumes.inventory()
    return [(v.uid, v.namespace, v.service, v.name, v.slot) for v in inventory.held]


async def test_a_volume_is_reported_until_it_is_deleted_or_its_directory_goes(node):
    for uid in "abc":
        start(node, uid, f"v{uid}")
        await node.running(uid)
    node.supervisor.retain(set())
    node.supervisor.volumes.follow(VolumeOrders(session="s", mark_deleted=("vb", "../x")))
    shutil.rmtree(node.directory / "volumes/vc")
    await node.restart()
    assert held(node) == [("va", "default", "web", "data", 1)]
    assert node.supervisor.volumes.inventory().deleted == ("vb",)
    assert (node.directory / "volumes/vb").is_dir()


async def test_an_earlier_releases_directories_are_known_by_record_link_or_the_stores_word(node):
    start(node, "running", "by-record")
    await node.running("running")
    await node.stop()
    shutil.rmtree(node.directory / "volume-labels")
    for name in ("volumes/by-link", "volumes/by-store", "forgotten-volumes"):
        (node.directory / name).mkdir()
    (node.directory / "forgotten-volumes/shop.log.spool.global").symlink_to("../volumes/by-link")
    await node.start()
    assert sorted(held(node)) == [
        ("by-link", "shop", "log", "spool", None),
        ("by-record", "default", "web", "data", 1),
    ]
    volumes = node.supervisor.volumes
    assert volumes.inventory().unlabelled == ("by-store",)
    label = HeldVolume(uid="by-store", namespace="a", service="b", slot=2, name="c", epoch=1)
    volumes.follow(VolumeOrders(session="s", label=(label,)))
    assert label in volumes.inventory().held


async def test_a_slot_that_an_earlier_release_parted_from_its_data_does_not_start_empty(node):
    old, new = (node.directory / "volumes" / name for name in ("old", "new"))
    old.mkdir(parents=True)
    (old / "file").write_text("kept\n")
    (node.directory / "forgotten-volumes").mkdir()
    (node.directory / "forgotten-volumes/default.web.data.1").symlink_to("../volumes/old")
    start(node, "first", "new")
    report = await node.finished("first")
    assert report.cause is Cause.VOLUME
    assert f"move that directory to {new}" in report.reason
    old.rename(new)
    start(node, "second", "new", f"cp data/file seen; {FOREVER}")
    assert await node.written("second", "seen") == ["kept"]


async def test_a_task_that_fails_before_it_starts_leaves_no_volume_that_seems_lost(node):
    task = {"volumes": [{"host": "/no/such", "path": "x"}, *TASK["volumes"]]}
    node.assign("a", sh(FOREVER), task=task, volumes={"data": VolumeHold(uid="v")})
    assert (await node.finished("a")).pid is None
    node.assign("b", sh(FOREVER), task=TASK, volumes={"data": VolumeHold(uid="v", used=True)})
    await node.running("b")


def share(node, uid, script=FOREVER, part=Sharing.HOME, **fields):
    task = {"volumes": [{"name": "data", "path": "data", "shared": True}]}
    holds = {"data": VolumeHold(uid="v", shared=part)}
    node.assign(uid, sh(script), task=task, volumes=holds, **({"service": uid} | fields))


async def test_a_shared_volume_is_reported_as_the_home_once_any_task_says_so(node):
    share(node, "agent", part=Sharing.NODE, epoch=5)
    share(node, "web", run=False, prepare=True, epoch=2)
    share(node, "shipper", part=Sharing.NODE, epoch=9)
    [label] = node.supervisor.volumes.inventory().held
    assert (label.service, label.slot, label.shared, label.epoch) == ("", None, Sharing.HOME, 9)


@pytest.mark.parametrize("forgotten", [True, False])
async def test_a_task_waits_for_one_on_its_shared_volume_that_the_store_gave_up(node, forgotten):
    slow = "trap 'until [ -e data/go ]; do sleep 0.02; done; echo old > data/last; exit' TERM"
    share(node, "old", f"{slow}; echo > up; while :; do sleep 0.02; done")
    await node.written("old", "up")
    if forgotten:
        node.supervisor.retain(set())
    else:
        share(node, "old", run=False, orphaned=True)
    share(node, "new", f"cp data/last seen; {FOREVER}")
    await node.reaches("new", lambda report: "on its shared volume" in report.reason)
    (node.directory / "volumes/v/go").touch()
    assert await node.written("new", "seen") == ["old"]


async def test_files_that_a_crash_left_half_moved_arrive_when_the_agent_starts(node):
    await node.stop()
    volume, arriving = (node.directory / "volumes" / name for name in ("v", ".covey-arriving-v"))
    for directory, names in ((volume, "ab"), (arriving, "bc")):
        directory.mkdir(parents=True)
        for name in names:
            (directory / name).write_text(directory.name)
    await node.start()
    assert sorted(path.name for path in volume.iterdir()) == ["a", "b", "c"]
    assert ((volume / "b").read_text(), arriving.exists()) == ("v", False)
