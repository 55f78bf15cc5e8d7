"""The task records that an agent leaves for its successor."""

import json

from covey.agent.tasks.records import TaskRecords
from covey.agent.tasks.task_record import StopReason

ASSIGNMENT = {"uid": "a", "name": "web.1", "namespace": "default", "service": "web"}
ASSIGNMENT |= {"epoch": 1, "version": 1, "specKey": "k", "run": True}
STORED = {
    "uid": "a",
    "plan": {"assignment": ASSIGNMENT, "template": {"command": ["true"]}, "lease": 5.0},
    "halt": "sidecar",
    "culprit": "proxy",
}


def test_a_record_is_read_and_written_under_its_released_field_names(tmp_path):
    path, records = tmp_path / "records/a", TaskRecords(tmp_path)
    path.parent.mkdir()
    path.write_text(json.dumps(STORED))
    [record] = records.load()
    assert (record.config.lease, record.stop_reason) == (5.0, StopReason.SIDECAR)
    path.unlink()
    records.save(record)
    saved = json.loads(path.read_text())
    assert (saved["plan"]["lease"], saved["halt"], saved["culprit"]) == (5.0, "sidecar", "proxy")
