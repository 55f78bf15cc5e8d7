from covey.controllers.dispatcher.gathering import Gathering

MANY = {f"node-{number}" for number in range(200)}


def test_an_ordinary_change_never_waits_even_during_a_burst():
    gathering = Gathering()
    gathering.note(MANY, (), now=0)
    gathering.note({"node-1"}, ["node-2"], now=0.1)
    assert gathering.take_ordinary() == {"node-1", "node-2"}


def test_a_burst_goes_out_once_it_pauses():
    gathering = Gathering()
    gathering.note(MANY, (), now=0)
    assert gathering.take_gathered(0.2) == set()
    assert gathering.take_gathered(0.2 + gathering.wait(0.2) + 0.001) == MANY
    assert gathering.wait(1) is None


def test_a_burst_that_never_pauses_still_goes_out():
    gathering, sent = Gathering(), []
    for tick in range(35):
        gathering.note(MANY, (), now=tick / 10)
        sent.append(gathering.take_gathered(tick / 10))
    assert sent.count(MANY) == 1


def test_a_larger_fleet_gathers_for_longer():
    gathering, fleet = Gathering(), {f"node-{number}" for number in range(2000)}
    for tick in range(60):
        gathering.note(fleet, (), now=tick / 10)
        assert not gathering.take_gathered(tick / 10)
    assert gathering.take_gathered(6.01) == fleet
