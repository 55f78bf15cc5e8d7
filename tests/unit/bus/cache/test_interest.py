"""A controller decides the same on a cache that passes over what it has no interest in."""

from random import Random

import pytest

from covey.bus.cache.cache import Cache
from covey.bus.store.commit import Position
from covey.bus.store.wire import Entry
from covey.controllers import Moment
from covey.schemas import Task
from covey.schemas.base import to_json
from covey.schemas.objects.kinds import KINDS, PARTS
from tests.support.controllers.disturbances import disturb
from tests.support.controllers.world import World

NAMES = ("reaper", "scheduler", "global-orchestrator")


class Log:
    """Turns the world's commits into log entries, for a cache per controller."""

    def __init__(self, world):
        self.world, self.sequence, self.known, self.watchers = world, 0, {}, []
        self.caches = {
            name: Cache(self, KINDS.values(), interest=world.controllers[name].interest)
            for name in NAMES
        }
        for cache in self.caches.values():
            cache._revisions = {kind: {} for kind in KINDS.values()}
        self.lagged = set()

    def watch(self, receive):
        self.watchers.append(receive)

    def records(self):
        view = self.world.view
        now = {(kind, key): obj for kind in KINDS.values() for key, obj in view.all(kind).items()}
        for kind, key in self.known.keys() - now.keys():
            del self.known[kind, key]
            yield f"d\t{kind.__name__}\t{key}".encode()
        for (kind, key), obj in now.items():
            old, held = self.known.get((kind, key), (None, [0] * len(PARTS[kind])))
            if obj is not old:
                parts = [getattr(obj, name) for name in PARTS[kind]]
                revisions = [
                    before if part is getattr(old, name, None) else self.sequence
                    for name, part, before in zip(PARTS[kind], parts, held, strict=True)
                ]
                self.known[kind, key] = obj, revisions
                head = f"u\t{kind.__name__}\t{key}\t{' '.join(map(str, revisions))}".encode()
                yield b"\t".join([head, *(b"" if p is None else to_json(p) for p in parts)])

    def follow_and_compare(self):
        self.sequence += 1
        text = b"\n".join([b"header", *self.records()])
        for receive in self.watchers:
            receive(Entry(Position(0, self.sequence), Position(0, self.sequence - 1), text))
        for name, cache in self.caches.items():
            assert self.decisions(name, cache.view) == self.decisions(name, self.world.view)
            if cache.view.all(Task) != self.world.view.all(Task):
                self.lagged.add(name)

    def decisions(self, name, view):
        controller = self.world.controllers[name]
        return {
            key: {change.obj.metadata.key: change for change in changes}
            for key in set(controller.keys(view))
            if (
                changes := controller.reconcile(
                    view, key, Moment(self.world.now, Random(0))
                ).changes
            )
        }


@pytest.mark.parametrize("seed", range(4))
def test_passing_over_progress_changes_no_decision(seed):
    world, random = World(seed=seed), Random(seed)
    log = Log(world)
    world.observers.append(log.follow_and_compare)
    world.deploy("everywhere", mode="global")
    world.deploy("keeper", task={"command": ["run"], "volumes": [{"name": "data", "path": "d"}]})
    world.deploy(replicas=3)
    for _ in range(25):
        disturb(world, random, "replicated")
    assert log.lagged == set(NAMES)
