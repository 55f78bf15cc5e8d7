"""The watcher and the orchestrator are killed at each step of a rollout, and it ends the same."""

import signal
from contextlib import contextmanager, nullcontext
from functools import partial

from tests.support.cluster.gated_app import App, slot_of

VICTIMS = ("deployment-watcher", "replicated-orchestrator")
NO_RETRY = {"delay": "1h", "maxDelay": "1h"}
"""Otherwise a crashed task's retry would race the rollback, even undisturbed."""


# A story is a list of steps: something that happens, and a wait for the controllers' answer.


def promoted(app):
    update = {"order": "start-first", "canaries": 1}
    return [
        (lambda: app.apply("new", update=update), lambda: app.task(1, version=2)),
        (lambda: app.admit(1, version=2), lambda: app.wait_for_canaries(2)),
        (lambda: app.rollout("promote"), lambda: app.task(2, version=2)),
        (lambda: app.admit(2, version=2), lambda: app.task(3, version=2)),
        (lambda: app.admit(3, version=2), lambda: app.wait_for(2, "successful")),
    ]


def rolled_back(app):
    return [
        (lambda: app.apply("new"), lambda: app.task(1, version=2)),
        (lambda: app.admit(1, version=2), lambda: app.task(2, version=2)),
        (lambda: app.crash(2, version=2), lambda: app.task(2, version=3)),
        (lambda: app.admit(2, version=3), lambda: app.task(1, version=3)),
        (lambda: app.admit(1, version=3), lambda: app.wait_for(3, "successful")),
    ]


STORIES = (promoted, rolled_back)


def ending(app, before):
    untouched = before.items() & app.processes().items()
    names = {name for name, _ in untouched}
    return {
        "deployments": app.states(),
        "versions": app.versions(),
        "started": app.started(),
        "untouched": [slot_of(task) for task in app.live() if task["metadata"]["name"] in names],
    }


def play(cluster, directory, run, disturbance):
    """Every story side by side, with each step happening inside `disturbance`."""
    names = [f"{run}-{story.__name__}".replace("_", "-") for story in STORIES]
    apps = [App(cluster, directory, name, replicas=3, restart=NO_RETRY) for name in names]
    for app in apps:
        app.apply("old")
        for slot in (1, 2, 3):
            app.admit(slot, version=1)
        app.wait_for(1, "successful")
    before = [app.processes() for app in apps]
    for steps in zip(*(story(app) for story, app in zip(STORIES, apps, strict=True)), strict=True):
        with disturbance():
            for happen, _ in steps:
                happen()
        for _, answered in steps:
            answered()
    endings = list(map(ending, apps, before))
    cluster.delete_services()
    return endings


def test_a_rollout_ends_the_same_with_its_controllers_killed_at_each_step(
    start_cluster, spawn, tmp_path
):
    cluster = start_cluster(nodes=2, compact=False, env={"COVEY_LEASE": "3s"})
    undisturbed = play(cluster, tmp_path, "calm", nullcontext)
    assert undisturbed == [
        {
            "deployments": ["successful", "successful"],
            "versions": [(1, 2), (2, 2), (3, 2)],
            "started": {1: ["old", "new"], 2: ["old", "new"], 3: ["old", "new"]},
            "untouched": [],
        },
        {
            "deployments": ["successful", "failed", "successful"],
            "versions": [(1, 3), (2, 3), (3, 3)],
            "started": {1: ["old", "new", "old"], 2: ["old", "new", "old"], 3: ["old"]},
            "untouched": [3],
        },
    ]

    # `covey dev` would bring its own back at a time of its choosing, so the test runs the two.
    for name in VICTIMS:
        cluster.kill(name, signal.SIGSTOP)
    start = partial(spawn, cluster, "controller", lease="2s")
    running = [start(name) for name in VICTIMS]

    @contextmanager
    def killed():
        for process in running:
            process.kill()
            assert process.wait() == -signal.SIGKILL
        yield
        running[:] = map(start, VICTIMS)

    assert play(cluster, tmp_path, "killed", killed) == undisturbed
