from collections import Counter
from random import Random

import pytest

from covey.schemas.api.plan import TaskCounts
from tests.support.controllers.plan import needing, plan
from tests.support.controllers.world import World


def any_spec(random, mode):
    rules = {"constraints": random.choice([[], [], ["node.name != node-1"]])}
    spec = {
        "mode": mode,
        "task": needing(random.choice(["1Gi", "1Gi", "3Gi"]), random.choice(["a", "a", "b"])),
        "placement": rules,
        "update": {
            "order": random.choice(["stop-first", "start-first"]),
            "parallelism": random.choice([1, 2]),
            "canaries": random.choice([0, 0, 2]),
            "autoPromote": True,
            "onFailure": "halt",
        },
    }
    return spec if mode == "global" else spec | {"replicas": random.randint(0, 8)}


def fate(old, new):
    if not (old and new):
        return "start" if new else "stop"
    if old.metadata.uid != new.metadata.uid:
        return "replace"
    return "leave" if old.spec.edited_at == new.spec.edited_at else "in_place"


@pytest.mark.parametrize("seed", range(40))
def test_the_plan_is_what_then_happens(seed):
    random, world = Random(seed), World(seed=seed)
    mode = random.choice(["replicated", "replicated", "global"])
    for _ in range(4):
        spec = any_spec(random, mode)
        found = plan(world, **spec)
        before = {task.slot: task for task in world.wanted()}
        world.apply(**spec)
        world.run_until(lambda: world.deployment().status.state.finished)

        if found.next_version:
            assert found.next_version == world.service().rollout.version
        assert (found.stall is None) == (world.deployment().status.state == "successful")
        assert found.desired == world.status().desired or found.stall
        if found.stall:
            return  # The next rollout would start from wherever this one broke off.
        after = {task.slot: task for task in world.wanted()}
        fates = Counter(fate(before.get(slot), after.get(slot)) for slot in before | after)
        assert found.tasks == TaskCounts(**fates)
        waiting = sum(task.placement is None for task in after.values())
        assert sum(unfit.tasks for unfit in found.unfit) == waiting
        assert found.reached == len(after) - waiting
