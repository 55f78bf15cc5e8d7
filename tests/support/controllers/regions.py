"""Several simulated regions, between which a test carries the messages."""

import pytest

from covey.controllers.domain.regions import plans, requests
from covey.controllers.domain.template_specs import template_spec
from covey.schemas import Deployment
from covey.schemas.objects.federation import Federation
from covey.schemas.units import parse_duration
from tests.support.controllers.world import World
from tests.support.objects import manifest

KEY = "default/web"
NAMES = ("east", "west", "south")
ONE, TWO = {"one"}, {"two"}


class Regions(dict):
    def __init__(self, names=NAMES, seed=0):
        super().__init__(
            {name: World(nodes=1, seed=seed + n, region=name) for n, name in enumerate(names)}
        )
        self.cut = set()

    def known(self, name):
        return self[name].view.get(Federation, KEY)

    def propose(self, origin, wanted, **options):
        """As the API does, after a pre-check that reached every region that is not cut off."""
        world = self[origin]
        known = plans.merge_all(self.known(n) for n in self if n == origin or n not in self.cut)
        news = plans.propose(known, KEY, wanted, origin, world.moment, **options)
        world.request(lambda d: plans.store_federation(world.view, news, origin, d, world.moment))

    def apply(self, origin="east", command="one", regions=None, skip=(), spec=None, **rules):
        listed = [{"name": r} if isinstance(r, str) else r for r in regions or self]
        task = {"command": [command]}
        wanted = manifest(task=task, multiregion=rules | {"regions": listed}, **spec or {})
        self.propose(origin, wanted, skip=skip)

    def deploy(self, **options):
        self.apply(**options)
        self.run("2m")
        assert set(self.states(self.known("east").plan.regions)) == {"successful"}

    def ask(self, verb, origin="east", only=None):
        self[origin].request(lambda d: requests.request(self.known(origin), verb, only, d))

    def exchange(self):
        reachable = [name for name in self if name not in self.cut]
        before = None
        while before != (before := [self.known(name) for name in reachable]):
            for news in _distinct(filter(None, before)):
                for name in news.ledger.audience.intersection(reachable):
                    self[name].hear(news)

    def run(self, duration, step=3):
        for _ in range(int(parse_duration(duration).total_seconds() / step)):
            self.exchange()
            for world in self.values():
                world.wait(f"{step}s")
        self.exchange()

    def deployment(self, name):
        known = self.known(name)
        return known and self[name].view.get(Deployment, plans.deployment_key(known))

    def states(self, names=None):
        found = map(self.deployment, names or self)
        return [deployment and deployment.status.state for deployment in found]

    def commands(self):
        """What each region's live tasks run."""
        return [
            {template_spec(world.view, task).task.command[0] for task in world.live()}
            for world in self.values()
        ]


def _distinct(copies):
    """Regions mostly agree, and each delivery costs a full pass of the controllers."""
    seen = []
    for copy in copies:
        if (copy.plan, copy.ledger) not in seen:
            seen.append((copy.plan, copy.ledger))
            yield copy


@pytest.fixture
def regions():
    return Regions()


@pytest.fixture
def deployed(regions):
    regions.deploy()
    return regions


def break_new_tasks(world):
    """Until the first one has failed, so that a rollback can work."""
    world.fleet.rejecting.add("node-1")
    count = len(world.fleet.started)
    world.observers.append(
        lambda: len(world.fleet.started) > count and world.fleet.rejecting.clear()
    )
