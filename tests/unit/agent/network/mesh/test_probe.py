"""When a peer counts as unreachable, and what watching costs."""

from covey.agent.network.mesh.probe import MISSES, MISSES_WHEN_NEW, PER_ROUND, Reachability
from covey.schemas.api.network import MOST_PEERS_NAMED


def watching(count):
    watch = Reachability()
    for number in range(count):
        watch.add(f"n{number}")
    return watch


def rounds(watch, count, dead=()):
    pinged = []
    for _ in range(count):
        pinged.append(watch.next_round())
        for name in pinged[-1]:
            if name not in dead:
                watch.answered(name)
    return pinged


def test_a_peer_is_unreachable_after_several_misses_and_until_one_answer():
    watch = watching(2)
    rounds(watch, 1)
    rounds(watch, MISSES, dead={"n1"})
    assert watch.unreachable == ()
    rounds(watch, 1, dead={"n1"})
    assert watch.unreachable == ("n1",)
    watch.answered("n1")
    assert watch.unreachable == ()


def test_a_lossy_path_is_not_reported():
    watch = watching(1)
    for _ in range(10):
        rounds(watch, 1)
        rounds(watch, MISSES - 1, dead={"n0"})
        assert watch.unreachable == ()


def test_a_new_peer_gets_longer_and_a_change_does_not_hide_a_failure():
    watch = watching(1)
    rounds(watch, MISSES_WHEN_NEW, dead={"n0"})
    assert watch.unreachable == ()
    rounds(watch, 1, dead={"n0"})
    watch.add("n0")
    assert watch.unreachable == ("n0",)
    watch.remove("n0")
    watch.answered("n0")
    assert (watch.unreachable, watch.next_round()) == ((), [])


def test_a_large_fleet_is_covered_in_turns():
    watch = watching(1000)
    pinged = rounds(watch, 45, dead={"n999"})
    assert max(map(len, pinged)) == PER_ROUND + 1
    assert len({name for each in pinged for name in each}) == 1000
    assert watch.unreachable == ("n999",)


def test_a_node_that_is_cut_off_reports_a_few_peers_and_always_the_same():
    watch, everyone = watching(1000), {f"n{number}" for number in range(1000)}
    rounds(watch, MISSES_WHEN_NEW + 1, dead=everyone)
    first = watch.unreachable
    assert max(map(len, rounds(watch, 100, dead=everyone))) == PER_ROUND + MOST_PEERS_NAMED
    assert (len(first), watch.unreachable) == (MOST_PEERS_NAMED, first)
    rounds(watch, 1)
    assert watch.unreachable == ()
