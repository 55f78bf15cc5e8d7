"""Which unchanged services need no wait, for states that the real controllers produce."""

from dataclasses import replace

from covey.cli.wait.loop import Succeeded
from covey.cli.wait.unchanged import already_settled, settled
from covey.client import Unavailable
from covey.schemas import Service


class Lists:
    def __init__(self, services, tasks=()):
        self._services, self._tasks, self.asked = services, tasks, []

    async def list(self, kind, **_):
        self.asked.append(kind.__name__)
        if self._services is None:
            raise Unavailable("no API")
        return self._services if kind is Service else self._tasks


def copies(service, *uids):
    return [replace(service, metadata=replace(service.metadata, uid=uid)) for uid in uids]


def test_a_healthy_service_is_settled_unless_it_was_scaled_meanwhile(world):
    world.deploy(replicas=2)
    uid, state = world.service().metadata.uid, ([world.service()], world.tasks())
    for replicas in (2, None):
        assert settled(*state, {uid: replicas}) == {uid: Succeeded("healthy, 2/2 ready")}
    assert settled(*state, {uid: 3}) == {}


def test_a_service_that_is_short_of_a_task_is_not_settled(world):
    world.deploy(replicas=2)
    world.crash(1)
    assert settled([world.service()], [], {world.service().metadata.uid: 2}) == {}


def test_only_a_services_own_surplus_keeps_it_unsettled(world):
    world.deploy(replicas=2, command="linger")
    surplus = world.task(2)
    world.scale(1)
    services = [world.service(), *copies(world.service(), "other")]
    counts = {each.metadata.uid: None for each in services}
    assert list(settled(services, [surplus], counts)) == ["other"]


async def test_two_requests_settle_all_but_a_service_that_is_gone(world):
    world.deploy()
    client = Lists(copies(world.service(), "a", "b", "c", "stranger"))
    found = await already_settled(client, "default", dict.fromkeys(["a", "b", "c", "gone"]))
    assert (list(found), client.asked) == (["a", "b", "c"], ["Service", "Task"])


async def test_tasks_are_not_listed_in_a_namespace_that_is_mostly_anothers(world):
    world.deploy()
    client = Lists(copies(world.service(), *"abcde"))
    assert await already_settled(client, "default", {"a": 1, "b": 1}) == {}
    assert client.asked == ["Service"]


async def test_an_outage_leaves_each_service_to_its_own_wait():
    assert await already_settled(Lists(None), "default", {"a": 1, "b": 1}) == {}
