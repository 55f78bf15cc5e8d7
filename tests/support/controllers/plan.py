"""Plans made against a `World`."""

from random import Random

from covey.controllers import Moment
from covey.controllers.plan.planner import plan_manifests
from tests.support.controllers.world import World
from tests.support.objects import manifest


def plan_all(world, *manifests, **options):
    return plan_manifests(world.view, manifests, Moment(world.now, Random("plan")), **options)


def plan(world, **spec):
    return plan_all(world, manifest(**spec))[0]


def needing(memory, command="old"):
    return {"command": [command], "resources": {"memory": memory}}


def deployed(nodes=3, **spec):
    world = World(nodes=nodes)
    world.deploy(**spec)
    return world
