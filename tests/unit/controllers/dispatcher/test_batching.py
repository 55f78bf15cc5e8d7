"""Which updates wait for the rest of a burst of placements."""

from dataclasses import replace

import pytest

from covey.controllers.dispatcher.flow_control import UpdateBatcher, ends_burst
from covey.schemas import Task
from covey.schemas.objects.task import Placement
from tests.support.objects import START

MANY = {f"node-{number}" for number in range(200)}


def take(batcher, now, batched=True):
    return {node for node, was_batched in batcher.take_due(now) if was_batched is batched}


def place(fleet, task):
    placed = replace(task, placement=Placement(node="node-1", at=START))
    return fleet.view.put(Task, task.metadata.key, placed)


def test_an_ordinary_change_never_waits_even_during_a_burst():
    batcher = UpdateBatcher()
    batcher.note(MANY, (), now=0)
    batcher.note({"node-1"}, ["node-2"], now=0.1)
    assert take(batcher, 0.1, batched=False) == {"node-1", "node-2"}


def test_a_burst_goes_out_once_it_pauses():
    batcher = UpdateBatcher()
    batcher.note(MANY, (), now=0)
    assert take(batcher, 0.2) == set()
    assert take(batcher, 0.2 + batcher.wait(0.2) + 0.001) == MANY
    assert batcher.wait(1) is None


def test_a_burst_that_never_pauses_still_goes_out():
    batcher, sent = UpdateBatcher(), []
    for tick in range(35):
        batcher.note(MANY, (), now=tick / 10)
        sent.append(take(batcher, tick / 10))
    assert sent.count(MANY) == 1


def test_a_larger_fleet_is_batched_for_longer():
    batcher, fleet = UpdateBatcher(), {f"node-{number}" for number in range(2000)}
    for tick in range(60):
        batcher.note(fleet, (), now=tick / 10)
        assert not take(batcher, tick / 10)
    assert take(batcher, 6.01) == fleet


def test_a_released_burst_goes_out_at_once_and_the_next_one_waits_again():
    batcher = UpdateBatcher()
    batcher.note(MANY, (), now=0)
    batcher.release()
    assert batcher.wait(0) == 0
    assert take(batcher, 0) == MANY
    batcher.note(MANY, (), now=0.1)
    assert take(batcher, 0.2) == set()


@pytest.mark.parametrize("slots", [[1, 2, 3], [3, 1, 2]])
def test_a_burst_ends_when_the_backlog_is_placed_in_whatever_order(fleet, slots):
    tasks = [fleet.task(slot=slot) for slot in slots]
    assert [ends_burst(fleet.view, [place(fleet, task)]) for task in tasks] == [False, False, True]


def test_a_burst_goes_on_while_another_owner_has_tasks_to_place(fleet):
    web, db = fleet.task("web", slot=1), fleet.task("db", kind="Run", slot=1)
    assert not ends_burst(fleet.view, [place(fleet, web)])
    assert ends_burst(fleet.view, [place(fleet, db)])


def test_tasks_that_fit_nowhere_or_stand_by_do_not_prolong_a_burst(fleet):
    fleet.deploy("unfit")
    fleet.task(slot=1, desired="standby")
    assert ends_burst(fleet.view, [place(fleet, fleet.task(slot=2))])


def test_neither_a_retried_task_nor_a_commit_without_placements_ends_a_burst(fleet):
    refused, _ = fleet.deploy(replicas=2)
    assert not ends_burst(fleet.view, [place(fleet, refused)])
    assert not ends_burst(fleet.view, [])
