"""The shortcuts that read and patch JSON without parsing it agree with the parser."""

import json
from dataclasses import replace

import pytest

from covey.bus.store.wire import Record, decode_record, document_json, expand_parts
from covey.schemas import Metadata, Task, TaskState
from covey.schemas.base import to_json
from covey.schemas.objects.kinds import PARTS, to_document
from covey.schemas.objects.task import TaskSpec, TaskStatus

METADATA = Metadata(name="revision", namespace="default", labels={"revision": "7"})
SPEC = TaskSpec(service="web", slot=1, epoch=1, version=1, desired="running")


def record_of(status: bytes) -> Record:
    texts = {"metadata": to_json(METADATA), "spec": to_json(SPEC), "status": status}
    parts = [texts.get(name, b"") for name in PARTS[Task]]
    revisions = tuple(number if part else 0 for number, part in enumerate(parts, 1))
    return Record.parse(bytes(Record.of(Task, METADATA.key, revisions, parts)))


@pytest.mark.parametrize("state", list(TaskState))
def test_a_tasks_state_is_read_without_parsing(state):
    """This fails if `state` ceases to be the first field of the last part, which costs speed."""
    record = record_of(to_json(TaskStatus(state=state, reason='{"state":"failed"')))
    assert record.task_state is decode_record(Task, record)[0].status.state is state


def test_a_state_elsewhere_in_the_text_is_left_to_the_parser():
    assert record_of(b'{"reason":"running","state":"failed"}').task_state is None


def test_an_unwritten_status_has_the_default_state():
    record = record_of(b"")
    assert record.task_state is decode_record(Task, record)[0].status.state


def test_a_document_is_the_one_that_the_api_serves():
    record = record_of(to_json(TaskStatus(state=TaskState.RUNNING)))
    task, revisions = decode_record(Task, record)
    served = replace(task, metadata=replace(METADATA, revision=max(revisions)))
    text = document_json(Task, record, expand_parts(Task, record, {}))
    assert json.loads(text) == to_document(served)
