"""The API's metrics for a `World`."""

from prometheus_client import generate_latest

from covey.api.metrics import ClusterState
from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.monitoring import gauge


def state(world):
    return ClusterState.of("local", world.view, frozenset(CONTROLLER_NAMES))


def value(world, name, **labels):
    return gauge(generate_latest(state(world)).decode(), name, **labels)


def by(label, world, name):
    samples = (sample for family in state(world).collect() for sample in family.samples)
    return {sample.labels[label]: sample.value for sample in samples if sample.name == name}


def crash(world, slot, times=1):
    for _ in range(times):
        world.crash(slot)
        world.run_until(lambda: world.task(slot).serving)
