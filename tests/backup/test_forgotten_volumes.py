"""A node that has a slot's data does not start that slot on another volume in silence."""

import pytest

from covey.schemas.task import Cause, VolumeHold
from tests.agent.node import FOREVER, sh

TASK = {"volumes": [{"name": "data", "path": "data"}]}


def start(node, uid, volume, script=FOREVER, **fields):
    node.assign(uid, sh(script), task=TASK, volumes={"data": VolumeHold(uid=volume)}, **fields)


async def test_a_slot_whose_volume_the_store_forgot_fails_until_the_data_is_moved(node):
    start(node, "first", "old", f"echo kept > data/file; echo up > up; {FOREVER}")
    await node.written("first", "up")
    node.supervisor.retain(set())
    start(node, "second", "new")
    report = await node.finished("second")
    old, new = (node.directory / "volumes" / name for name in ("old", "new"))
    assert report.cause is Cause.VOLUME
    assert f"move that directory to {new}" in report.reason
    assert (node.directory / "forgotten-volumes/default.web.data.1/file").read_text() == "kept\n"

    old.rename(new)
    start(node, "third", "new", f"cp data/file seen; {FOREVER}")
    assert await node.written("third", "seen") == ["kept"]


@pytest.mark.parametrize("volume, called_off", [("old", False), ("new", True)])
async def test_the_same_volume_or_one_after_an_orderly_stop_just_starts(node, volume, called_off):
    start(node, "first", "old")
    await node.running("first")
    if called_off:
        start(node, "first", "old", run=False)
    node.supervisor.retain(set())
    start(node, "second", volume)
    await node.running("second")
    assert not list(node.directory.glob("forgotten-volumes/*"))
