"""What the relay remembers of starting tasks changes no event, and does not pile up."""

import json

import pytest

from covey.bus.store.wire import Record, expand_parts
from covey.controllers.relay import events
from covey.controllers.relay.events import PartCache
from covey.schemas import Task

PLACED = '{"node":"a","at":"2030-01-01T00:00:00Z"}'


def record(op, name="web-1", placement="", state=None, version=1):
    spec = {"service": "web", "epoch": 1, "version": version, "desired": "running"}
    status = f'{{"state":"{state}"}}' if state else ""
    parts = (json.dumps({"name": name}), json.dumps(spec), placement, status)
    return Record.parse("\t".join((op, "Task", f"default/{name}", "1 1 1 1", *parts)).encode())


@pytest.mark.parametrize(("op", "state"), [("u", "running"), ("u", "failed"), ("d", "assigned")])
def test_a_task_is_expanded_the_same_and_forgotten_once_it_is_past_starting(op, state):
    cache = PartCache()
    steps = [
        (record("c"), 1),
        (record("u", version=2), 1),
        (record("u", placement=PLACED, state="assigned"), 1),
        (record(op, placement=PLACED, state=state), 0),
    ]
    for step, remembered in steps:
        assert cache.expand(Task, step) == expand_parts(Task, step, {})
        assert len(cache) == remembered


def test_tasks_that_never_start_are_remembered_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(events, "_MAX_CACHED_TASKS", 3)
    cache = PartCache()
    for number in range(10):
        cache.expand(Task, record("c", f"web-{number}"))
    assert len(cache) == 3
