"""Random operators and faults. The world checks claims, ownership and wake-ups at every step."""

from collections import Counter
from random import Random

import pytest

from covey.controllers.domain.template_specs import template_spec
from tests.support.controllers.disturbances import NODES, disturb
from tests.support.controllers.world import World


def check_promises(world):
    live = world.live()
    per_slot = Counter(task.slot for task in live)
    for task in live:
        if template_spec(world.view, task).disconnect.policy == "fence":
            assert per_slot[task.slot] == 1, "a fenced task shares its slot"
    if service := world.service():
        assert service.status.ready <= service.status.running <= service.status.desired


@pytest.mark.parametrize("mode", ["replicated", "global"])
@pytest.mark.parametrize("seed", range(25))
def test_it_converges_once_the_disturbances_stop(seed, mode):
    world, random = World(seed=seed), Random(seed)
    size = {"mode": mode} if mode == "global" else {"replicas": 3}
    world.deploy(**size)
    world.observers.append(lambda: check_promises(world))
    for _ in range(40):
        disturb(world, random, mode)
    for name in sorted(world.stopped):
        world.resume(name)
    for node in NODES:
        world.reconnect(node)
        world.set_availability(node, "active")
    world.deploy(
        command="last", update={"order": random.choice(["stop-first", "start-first"])}, **size
    )
    world.wait("1m")
    assert world.status().health == "healthy"
    assert [task.spec.version for task in world.live()] == [world.status().version] * 3
    assert not any(task.spec.paced or task.spec.surge for task in world.live())
