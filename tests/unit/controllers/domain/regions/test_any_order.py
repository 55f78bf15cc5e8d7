"""Lost, late and repeated news, restarts, failures, aborts and skips, from a seed."""

from contextlib import suppress
from random import Random

import pytest

from covey.controllers.domain.regions.coordination import counted, merge
from covey.schemas.errors import NotAllowed
from tests.support.controllers.regions import NAMES, Regions

WATCHER = "deployment-watcher"


class Run:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.names = [*NAMES, "north"][: random.choice([2, 3, 3, 4])]
        self.regions = Regions(self.names, seed)
        self.limit = random.choice([0, 1, 2])
        self.on_failure = random.choice(["fail-remaining", "fail-all", "fail-local"])
        self.sent, self.skipped, self.unblocked = [], set(), False
        self.requests = random.choice(
            [
                ["pause", "resume"],
                ["abort"],
                ["skip"],
                ["abort", "skip"],
                ["abort", "skip", "unblock"],
            ]
        )
        origin = random.choice(self.names)
        self.regions.apply(origin, maxParallel=self.limit, onFailure=self.on_failure)
        for world in self.regions.values():
            world.observers.append(self.check)

    def states(self):
        """Of the regions that no operator has skipped, as they really are."""
        return self.regions.states([n for n in self.names if n not in self.skipped] or ["east"])

    def check(self):
        states = self.states()
        assert not self.limit or states.count("running") <= self.limit
        if not self.unblocked and "successful" in states:
            assert not {"failed", "cancelled"} & set(states), self.regions.states()

    def step(self):
        random, name = self.random, self.random.choice(self.names)
        world, dice = self.regions[name], random.random()
        if news := self.regions.known(name):
            self.sent.append(news)
        if dice < 0.55 and self.sent:
            world.hear(random.choice(self.sent if random.random() < 0.3 else self.sent[-4:]))
        elif dice < 0.85:
            world.wait("6s")
        elif dice < 0.88 and world.live():
            world.exit(world.live()[0])
        elif dice < 0.9:
            world.stopped.add(WATCHER)
        elif dice < 0.95:
            world.resume(WATCHER)
        elif news:
            verb = random.choice(self.requests)
            only = random.choice(self.names) if verb == "skip" or random.random() < 0.2 else None
            self.ask(verb, name, only)

    def ask(self, verb, origin, only=None):
        skipped = set(self.skipped)
        self.skipped |= {only} if only and verb in ("skip", "abort") else set()
        self.unblocked |= verb == "unblock"
        try:
            self.regions.ask(verb, origin, only)
        except NotAllowed:
            self.skipped = skipped

    def finish(self):
        for world in self.regions.values():
            world.resume(WATCHER)
        self.regions.exchange()
        with suppress(NotAllowed):
            self.regions.ask("resume")
        self.regions.run("42s", step=6)
        known = self.regions.known("east")
        if "failed" in self.regions.states(counted(known) or ["east"]):
            # Regions that had finished wait for an operator, by design.
            self.ask("abort", "east")
            self.regions.run("12s", step=6)


@pytest.mark.parametrize("seed", range(150))
def test_the_window_and_the_outcome_hold_and_it_always_ends(seed):
    run = Run(seed)
    for _ in range(80):
        run.step()
    run.finish()
    assert all(state.finished for state in run.regions.states()), run.regions.states()


@pytest.mark.parametrize("seed", range(10))
def test_copies_merge_to_the_same_result_in_any_order(seed):
    run = Run(seed)
    for _ in range(80):
        run.step()
    results = []
    for _ in range(3):
        merged, *rest = run.random.sample(run.sent, len(run.sent))
        for copy in rest:
            merged = merge(merged, copy)
        results.append((merged.plan, merged.ledger))
    assert results[0] == results[1] == results[2]
