"""Each check passes sound evidence, and fails evidence with its fault planted."""

import pytest

from tests.chaos import checks, memory
from tests.chaos.workload import Read, TaskRun, Write
from tests.support.partition.witness import Copy


def run(service, first, last, *, release=1, epoch=None, slot="1"):
    return TaskRun(service, release, Copy(slot, epoch or first, "node", 100 + first, first, last))


def service(write, health="healthy"):
    metadata = {"name": "steady", "labels": {"write": str(write)}}
    return {"metadata": metadata, "status": {"health": health, "desired": 1}}


def task(state="running", node="sheltered-1", lost=False):
    return {
        "metadata": {"name": "steady-1"},
        "spec": {"service": "steady", "epoch": 1},
        "placement": {"node": node},
        "status": {"state": state, "lost": lost, "pid": 7},
    }


def feed(*changes):
    return [
        {"sequence": f"{number:03}", "type": f"covey.{what}", "data": data}
        for number, (what, data) in enumerate(changes)
    ]


def test_an_acknowledged_write_must_be_published_and_read_back():
    writes = [Write("steady", 1, True), Write("steady", 2, False), Write("steady", 3, True)]
    events = feed(("service.created", service(1)), ("service.updated", service(3)))
    assert not checks.lost_writes(writes, [Read("steady", 3, n) for n in (3, 2)], events)
    assert checks.lost_writes(writes, [], events[1:]) == ["write 1 to steady is not in the feed"]
    assert checks.lost_writes(writes, [Read("steady", 3, 1)], events)
    assert checks.lost_writes(writes, [Read("steady", 3, None)], events)


def test_a_fence_slot_has_one_process_at_a_time_and_a_rising_epoch():
    old = run("fenced", 1, 5)
    assert not checks.fence_violations([old, run("fenced", 6, 9), run("fenced", 2, 9, slot="2")])
    assert not checks.fence_violations([run("roaming", 1, 5), run("roaming", 4, 9)])
    assert "began beside" in checks.fence_violations([old, run("fenced", 4, 9, release=2)])[0]
    assert "did not rise" in checks.fence_violations([old, run("fenced", 6, 9, epoch=1)])[0]


def test_only_a_release_may_restart_a_sheltered_task():
    old = run("stop-first", 1, 5)
    assert not checks.needless_restarts([old, run("stop-first", 6, 9, release=2)], [])
    assert not checks.needless_restarts([run("roaming", 1, 5), run("roaming", 6, 9)], [])
    assert checks.needless_restarts([old, run("stop-first", 6, 9)], [])


@pytest.mark.parametrize("harm", [{"lost": True}, {"state": "failed"}, {"state": "orphaned"}])
def test_a_release_does_not_hide_harm_to_a_sheltered_task(harm):
    assert checks.needless_restarts([], feed(("task.updated", task(**harm))))
    assert not checks.needless_restarts([], feed(("task.updated", task(node="exposed-1", **harm))))


def test_the_feed_is_whole_and_in_order_and_rebuilds_the_state():
    changes = [("task.created", task("pending")), ("task.updated", task())]
    events, state, runs = feed(*changes), {"task": [task()]}, [run("steady", 1, 2)]
    assert not checks.feed_problems(events, state, runs)
    reset = feed(("feed.reset", {"reason": "stream-lost"}), ("task.created", task()))
    for faulty, words in [
        ([*events, events[1]], "came after"),
        (events[1:], "out of turn"),
        (events[:1], "differ on task"),
        (reset, "was reset: stream-lost"),
    ]:
        [problem] = checks.feed_problems(faulty, state, runs)
        assert words in problem
    assert "not in the feed" in checks.feed_problems(events, state, [run("steady", 2, 3)])[0]


def test_convergence_is_judged_by_the_store_and_by_the_machine():
    state = {"service": [service(4)], "task": [task()], "node": [], "deployment": []}
    running = {7: ("steady", 4)}
    assert not checks.unconverged(state, running)
    for wrong in ({}, {7: ("steady", 3)}, {8: ("steady", 4)}, running | {8: ("steady", 4)}):
        assert checks.unconverged(state, wrong)
    assert checks.unconverged(state | {"service": [service(4, "degraded")]}, running)
    for kind, stuck in (("node", "down"), ("deployment", "running")):
        one = {"metadata": {"name": "one"}, "status": {"state": stuck}}
        assert checks.unconverged(state | {kind: [one]}, running) == [f"{kind} one is {stuck}"]


def test_memory_may_warm_up_and_spike_but_not_creep():
    def series(mib, seconds=400):
        return [(at, mib(at) * memory.MIB) for at in range(seconds)]

    samples = {
        "warming": series(lambda at: min(at, 120)),
        "spiking": series(lambda at: 90 if at % 20 == 0 else 50),
        "creeping": series(lambda at: 50 + at / 60),
        "vanished": series(lambda at: 50, 250),
    }
    assert [leak.split()[0] for leak in memory.leaks(samples)] == ["creeping", "vanished"]
    assert not memory.levels({"brief": series(lambda at: at, 100)})
