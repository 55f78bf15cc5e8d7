import pytest

from covey.controllers.dispatcher.flow_control import UpdateBatcher, ends_burst
from covey.schemas import Metadata, Task
from covey.schemas.objects.task import TaskSpec
from tests.support.dispatcher.rig import Rig

MANY = {f"node-{number}" for number in range(200)}


def test_an_ordinary_change_never_waits_even_during_a_burst():
    batcher = UpdateBatcher()
    batcher.note(MANY, (), now=0)
    batcher.note({"node-1"}, ["node-2"], now=0.1)
    assert batcher.take_ordinary() == {"node-1", "node-2"}


def test_a_burst_goes_out_once_it_pauses():
    batcher = UpdateBatcher()
    batcher.note(MANY, (), now=0)
    assert batcher.take_batched(0.2) == set()
    assert batcher.take_batched(0.2 + batcher.wait(0.2) + 0.001) == MANY
    assert batcher.wait(1) is None


def test_a_burst_that_never_pauses_still_goes_out():
    batcher, sent = UpdateBatcher(), []
    for tick in range(35):
        batcher.note(MANY, (), now=tick / 10)
        sent.append(batcher.take_batched(tick / 10))
    assert sent.count(MANY) == 1


def test_a_larger_fleet_gathers_for_longer():
    batcher, fleet = UpdateBatcher(), {f"node-{number}" for number in range(2000)}
    for tick in range(60):
        batcher.note(fleet, (), now=tick / 10)
        assert not batcher.take_batched(tick / 10)
    assert batcher.take_batched(6.01) == fleet


def test_a_released_burst_goes_out_at_once_and_the_next_one_waits_again():
    batcher = UpdateBatcher()
    batcher.note(MANY, (), now=0)
    batcher.release()
    assert batcher.wait(0) == 0
    assert batcher.take_batched(0) == MANY
    batcher.note(MANY, (), now=0.1)
    assert batcher.take_batched(0.2) == set()


@pytest.mark.parametrize(
    ("replicas", "service", "slots", "ends"),
    [
        (500, "web", [500, 499], True),
        (500, "web", [498, 499], False),
        (500, "web", [], False),
        (500, "web", [None], False),
        (500, "deleted", [500], False),
        (2, "web", [1, 2], False),  # Each commit of many small services has some last slots.
    ],
)
def test_a_burst_ends_with_the_last_slot_of_a_large_service(replicas, service, slots, ends):
    placed = [
        Task(
            metadata=Metadata(name=f"task-{slot}", namespace="default"),
            spec=TaskSpec(service=service, slot=slot, epoch=1, version=1, desired="running"),
        )
        for slot in slots
    ]
    assert ends_burst(Rig(replicas=replicas).view, placed) is ends
