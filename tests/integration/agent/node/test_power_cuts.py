"""After a power cut, only what was synced is left."""

import os
import shutil
import threading

import pytest

from covey.agent.drivers.process.runner.control import stop_runner
from covey.agent.drivers.shared.system import process_table
from covey.schemas.objects.task import TaskState
from tests.support.agent.node import FOREVER, sh
from tests.support.waiting import until

COUNTED = sh(f"echo $$ >> starts; {FOREVER}")
STAGED = {"run": False, "prepare": True}


class Syncs:
    """Notes what each sync made last, and can hold syncs up."""

    def __init__(self, monkeypatch):
        self.contents, self.directories, self.count = {}, set(), 0
        self.open, self.waiting, self._fsync = threading.Event(), False, os.fsync
        self.open.set()
        monkeypatch.setattr(os, "fsync", self._sync)

    def _sync(self, file):
        self.waiting = True
        self.open.wait(30)
        self._fsync(file)
        path = os.readlink(f"/proc/self/fd/{file if isinstance(file, int) else file.fileno()}")
        if os.path.isdir(path):
            self.directories.add(path)
        else:
            with open(path, "rb") as synced:
                self.contents[path] = synced.read()
            self.count += 1


@pytest.fixture
def syncs(monkeypatch):
    return Syncs(monkeypatch)


async def cut_power(node, syncs, lucky=None):
    """`lucky` has the records that the kernel happened to have written."""
    await node.stop()
    stop_runner(node.directory)
    shutil.rmtree(node.directory)
    (node.directory / "records").mkdir(parents=True)
    for path, content in syncs.contents.items():
        if os.path.dirname(path) in syncs.directories:
            with open(path, "wb") as file:
                file.write(content)
    for uid, text in (lucky or {}).items():
        earlier = text.replace(process_table().boot(), "an earlier boot")
        (node.directory / "records" / uid).write_text(earlier)
    await node.start()


async def test_a_task_whose_record_is_lost_does_not_start_twice(node, syncs):
    node.assign("a", COUNTED)
    await node.written("a", "starts")
    await cut_power(node, syncs)
    node.assign("a", COUNTED)
    assert node.report("a").state is TaskState.ORPHANED


async def test_a_prepared_task_outlasts_a_reboot_unless_it_may_have_started(node, syncs):
    records = {}
    for slot, uid in enumerate(("waiting", "released"), 1):
        node.assign(uid, COUNTED, slot=slot, **STAGED)
        await node.reaches(uid, lambda report: report.prepared)
        records[uid] = (node.directory / "records" / uid).read_text()
    node.assign("released", COUNTED, slot=2)
    await node.written("released", "starts")
    await cut_power(node, syncs, records)
    assert node.report("released").state is TaskState.ORPHANED

    node.assign("waiting", COUNTED, **STAGED)
    await node.reaches("waiting", lambda report: report.prepared)
    node.assign("waiting", COUNTED)
    running = await node.ready("waiting")
    await node.restart()
    assert node.report("waiting") == running


async def test_starts_share_a_sync_and_a_slow_one_holds_up_nothing_else(node, syncs):
    node.assign("old", sh(FOREVER))
    await node.ready("old")
    syncs.open.clear()
    syncs.count, syncs.waiting = 0, False
    uids = [f"t{slot}" for slot in range(2, 12)]
    for slot, uid in enumerate(uids, 2):
        node.assign(uid, COUNTED, slot=slot)
    await until(lambda: syncs.waiting)
    node.assign("old", sh(FOREVER), run=False)
    await node.finished("old")
    assert list(node.supervisor.drivers.uids()) == ["old"]
    syncs.open.set()
    for uid in uids:
        await node.ready(uid)
    assert syncs.count == 1
