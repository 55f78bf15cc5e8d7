"""The uids that a node never starts again."""

from covey.agent.tasks import ledger, records


async def test_the_list_of_freed_tasks_is_bounded_and_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "KEPT", 3)
    kept = records.TaskRecords(tmp_path)
    kept.load()
    for number in range(8):
        await kept.free([f"t{number}"])
    kept = records.TaskRecords(tmp_path)
    kept.load()
    assert [number for number in range(8) if f"t{number}" in kept.ledger] == [4, 5, 6, 7]
