import pytest

from covey.controllers.dispatcher.flow_control import UpdateBatcher, ends_burst
from covey.schemas import Metadata, Task
from covey.schemas.objects.task import TaskSpec
from tests.support.dispatcher.rig import Rig

MANY = {f"node-{number}" for number in range(200)}


def test_an_ordinary_change_never_waits_even_during_a_burst():
    gathering = UpdateBatcher()
    gathering.note(MANY, (), now=0)
    gathering.note({"node-1"}, ["node-2"], now=0.1)
    assert gathering.take_ordinary() == {"node-1", "node-2"}


def test_a_burst_goes_out_once_it_pauses():
    gathering = UpdateBatcher()
    gathering.note(MANY, (), now=0)
    assert gathering.take_gathered(0.2) == set()
    assert gathering.take_gathered(0.2 + gathering.wait(0.2) + 0.001) == MANY
    assert gathering.wait(1) is None


def test_a_burst_that_never_pauses_still_goes_out():
    gathering, sent = UpdateBatcher(), []
    for tick in range(35):
        gathering.note(MANY, (), now=tick / 10)
        sent.append(gathering.take_gathered(tick / 10))
    assert sent.count(MANY) == 1


def test_a_larger_fleet_gathers_for_longer():
    gathering, fleet = UpdateBatcher(), {f"node-{number}" for number in range(2000)}
    for tick in range(60):
        gathering.note(fleet, (), now=tick / 10)
        assert not gathering.take_gathered(tick / 10)
    assert gathering.take_gathered(6.01) == fleet


def test_a_released_burst_goes_out_at_once_and_the_next_one_waits_again():
    gathering = UpdateBatcher()
    gathering.note(MANY, (), now=0)
    gathering.release()
    assert gathering.wait(0) == 0
    assert gathering.take_gathered(0) == MANY
    gathering.note(MANY, (), now=0.1)
    assert gathering.take_gathered(0.2) == set()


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
