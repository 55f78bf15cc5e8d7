"""What a node remembers of runs' tasks, in memory and on its disk."""

import pytest

from covey.agent.tasks import receipts
from covey.agent.tasks.ledger import Ledger
from covey.schemas.objects.task import TaskState
from covey.schemas.protocol import Assignment, Report
from tests.support.agent.runs import of_a_run


def assignment(epoch, **fields):
    usual = {"name": "n", "namespace": "default", "version": 1, "spec_key": "key", "run": True}
    return Assignment(uid=f"t{epoch}", epoch=epoch, **usual | of_a_run() | fields)


def completed(epoch):
    return Report(uid=f"t{epoch}", state=TaskState.COMPLETED, exit_code=0)


def opened(directory):
    ledger = Ledger(directory)
    ledger.load()
    return ledger


def listed(ledger):
    return [(each.assignment.epoch, each.final) for each in ledger.receipts.newest_first()]


@pytest.mark.parametrize("fields", [{"ticket": None}, {"run": False, "prepare": True}])
def test_only_an_order_to_start_a_runs_task_makes_one(tmp_path, fields):
    ledger = opened(tmp_path)
    ledger.receipts.issue(assignment(1, **fields))
    assert listed(ledger) == []


async def test_it_is_listed_at_once_but_lets_its_task_start_only_once_stored(tmp_path):
    ledger = opened(tmp_path)
    ledger.receipts.issue(assignment(1))
    assert (listed(ledger), "t1" in ledger) == ([(1, None)], False)
    await ledger.store_receipts()
    assert "t1" in ledger and "t1" in opened(tmp_path)


async def test_a_failed_write_is_made_up_for_by_the_next(tmp_path):
    ledger = opened(tmp_path)
    (tmp_path / "receipts").mkdir()
    ledger.receipts.issue(assignment(1))
    with pytest.raises(IsADirectoryError):
        await ledger.store_receipts()
    assert "t1" not in ledger
    (tmp_path / "receipts").rmdir()
    await ledger.store_receipts()
    assert listed(opened(tmp_path)) == [(1, None)]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-9] + b"\0" * 9])
async def test_a_torn_line_spoils_only_itself(tmp_path, damage):
    ledger, file = opened(tmp_path), tmp_path / "receipts"
    for epoch in (1, 2):
        ledger.receipts.issue(assignment(epoch))
        await ledger.store_receipts()
        ledger.finish(completed(epoch))
        await ledger.store_receipts()
    file.write_bytes(damage(file.read_bytes()))
    ledger = opened(tmp_path)
    ledger.receipts.issue(assignment(3))
    await ledger.store_receipts()
    assert listed(opened(tmp_path)) == [(3, None), (2, None), (1, completed(1))]


async def test_the_oldest_finished_ones_are_dropped_and_still_never_start(tmp_path, monkeypatch):
    monkeypatch.setattr(receipts, "KEPT", 8)
    ledger = opened(tmp_path)
    for epoch in range(1, 21):
        ledger.receipts.issue(assignment(epoch))
        if epoch != 2:
            ledger.finish(completed(epoch))
        await ledger.store_receipts()
    ledger = opened(tmp_path)
    assert [epoch for epoch, _ in listed(ledger)] == [*range(20, 13, -1), 2]
    assert ledger.receipts.forgotten == 13
    assert all(f"t{epoch}" in ledger for epoch in range(1, 21))
