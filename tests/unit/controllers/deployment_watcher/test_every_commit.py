"""In the simulated world, a controller can be stopped after every single commit of a rollout."""

from itertools import count

import pytest

from tests.support.controllers.world import World

WATCHER, ORCHESTRATOR = "deployment-watcher", "replicated-orchestrator"
NO_RETRY = {"delay": "1h", "maxDelay": "1h"}
OUTAGE_TURNS = 10
TURN = "2s"
"""Shorter than `minHealthy`, so that a story sees each task before it has proved itself."""


def promote_the_canary(world):
    if world.deployment().status.awaiting_promotion:
        world.rollout("promote")


def crash_the_second_slot(world):
    for task in world.live():
        if (task.slot, task.spec.version) == (2, 2):
            world.exit(task)


def play(update, react, victims=(), after_commit=None):
    """The ending, and how many commits it took."""
    world = World()
    spec = {"replicas": 3, "restart": NO_RETRY, "update": update}
    world.deploy(**spec)
    before = {task.metadata.uid for task in world.live()}
    commits = count(1)

    def stop_when_due():
        if next(commits) == after_commit:
            world.stopped.update(victims)

    world.observers.append(stop_when_due)
    world.apply(command="next", **spec)
    outage = 0
    for _ in range(100):
        react(world)
        world.wait(TURN)
        outage += bool(world.stopped)
        if outage == OUTAGE_TURNS:
            for name in sorted(world.stopped):
                world.resume(name)
        if world.deployment().status.state.finished and not world.stopped:
            break
    world.wait("1m")
    versions = range(1, world.service().rollout.version + 1)
    ending = {
        "deployments": [world.deployment(version=number).status.state for number in versions],
        "tasks": [(t.slot, t.spec.version, t.spec.surge, t.spec.paced) for t in world.live()],
        "started": sorted(int(name.split("-")[1]) for name in world.fleet.started),
        "untouched": [task.slot for task in world.live() if task.metadata.uid in before],
        "health": world.status().health,
    }
    return ending, next(commits) - 1


@pytest.mark.parametrize(
    "victims", [[WATCHER], [ORCHESTRATOR], [WATCHER, ORCHESTRATOR]], ids="+".join
)
@pytest.mark.parametrize(
    ("update", "react", "outcome"),
    [
        ({"order": "start-first", "canaries": 1}, promote_the_canary, ["successful"]),
        ({"order": "stop-first"}, crash_the_second_slot, ["failed", "successful"]),
        ({"order": "start-first"}, crash_the_second_slot, ["failed", "successful"]),
    ],
    ids=["promoted", "stop-first-fails", "start-first-fails"],
)
def test_a_rollout_ends_the_same_wherever_a_controller_is_lost(update, react, outcome, victims):
    undisturbed, commits = play(update, react)
    assert (undisturbed["deployments"][1:], undisturbed["health"]) == (outcome, "healthy")
    for commit in range(1, commits + 1):
        assert play(update, react, victims, commit)[0] == undisturbed, f"after commit {commit}"
