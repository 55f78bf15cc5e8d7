import asyncio
from dataclasses import replace

import pytest

from covey.client import Change, Gone, NotFound, Snapshot, TimedOut
from covey.client.watch.filter import Scope, WatchFilter
from covey.schemas import Health, Node, Service, Task
from covey.schemas.api.events import sequence_of
from tests.support.objects import document, node
from tests.support.waiting import until


def told(news):
    if isinstance(news, Snapshot):
        return [obj.metadata.name for obj in news.items]
    return news.type, news.object.metadata.name


async def healthy_service(client, controllers):
    await controllers.lead("status", "dispatcher", "relay")
    await client.apply([document()])
    stored = (await controllers.view()).get(Service, "default/web")
    status = replace(stored.status, health=Health.HEALTHY, observed_generation=1)
    await controllers.write("status", stored, replace(stored, status=status))


async def test_a_watch_lists_follows_and_shows_a_reset(client, feed, gather):
    async def apply(verb, name, team):
        await client.apply([document(name, labels={"team": team})])
        await feed.change(verb, service := await client.get(Service, name))
        return service.metadata.revision

    await apply("created", "a", "shop")
    seen = gather(client.watch(Service, selector="team=shop"))
    await until(lambda: seen)
    await apply("created", "b", "other")
    await apply("updated", "b", "shop")
    last = await apply("updated", "a", "other")
    await until(lambda: len(seen) >= 3)
    await client.apply([document("c", labels={"team": "shop"})])
    await feed.reset(last + 1)
    await until(lambda: len(seen) >= 4)
    assert list(map(told, seen)) == [["a"], ("created", "b"), ("deleted", "a"), ["b", "c"]]
    assert seen[0].reset is None
    assert "the log was trimmed" in seen[3].reset

    resumed = gather(client.watch(Service, "a", after=seen[1].position))
    await until(lambda: len(resumed) >= 2)
    assert list(map(told, resumed)) == [("updated", "a"), ["a"]]
    with pytest.raises(Gone):
        await anext(client.watch(Service, after=sequence_of(1, 1, 0)))


async def test_health_is_unknown_while_it_cannot_be_vouched_for(
    client, controllers, feed, nats_server, gather
):
    await healthy_service(client, controllers)
    seen = gather(client.watch(Service))

    def shows(health, reason=""):
        service = seen[-1].object if isinstance(seen[-1], Change) else seen[-1].items[0]
        return service.status.health is health and reason in service.status.reason

    await until(lambda: seen and shows(Health.HEALTHY))
    await controllers.bus.lease("release", "dispatcher", "test", 0, False)
    await until(lambda: shows(Health.UNKNOWN, "dispatcher"))
    with pytest.raises(TimedOut, match="service web"):
        await client.wait(Service, "web", timeout=0.3)
    waiting = asyncio.create_task(client.wait(Service, "web", timeout=60))
    await controllers.lead("dispatcher")
    await until(lambda: shows(Health.HEALTHY))
    assert (await waiting).status.health is Health.HEALTHY
    nats_server.kill()
    await until(lambda: shows(Health.UNKNOWN, "feed"))


async def test_wait_takes_a_condition(client):
    await client.apply([document()])
    waiting = asyncio.create_task(client.wait(Service, "web", lambda s: s.spec.replicas == 3))
    await client.scale("web", 3)
    assert (await waiting).spec.replicas == 3
    with pytest.raises(NotFound):
        await client.wait(Service, "other")
    with pytest.raises(ValueError, match="needs `until`"):
        await client.wait(Task, "web-1")


def test_a_watch_from_a_position_reports_objects_that_it_never_listed():
    mirror = WatchFilter[Node](Scope(selector="zone=a"))
    inside, outside = node("in", labels={"zone": "a"}), node("out")
    assert list(map(told, mirror.take("deleted", inside, ""))) == [("deleted", "in")]
    assert mirror.take("deleted", outside, "") == []
