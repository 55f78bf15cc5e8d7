import asyncio
from dataclasses import replace

import pytest

from covey.client import NotFound, Unavailable
from covey.common.background import cancel
from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas import Deployment, Health, Node, Service
from covey.schemas.objects.service import ServiceStatus
from tests.support.objects import document, node


def names(objects):
    return [obj.metadata.key for obj in objects]


async def report_healthy(controllers):
    service = (await controllers.view()).get(Service, "default/web")
    status = ServiceStatus(health=Health.HEALTHY, observed_generation=service.metadata.generation)
    await controllers.write("status", service, replace(service, status=status))


async def test_lists_are_narrowed_by_namespace_service_and_labels(client):
    await client.apply(
        [
            document("web", labels={"team": "shop", "tier": "front"}),
            document("db", labels={"team": "shop"}),
            document("web", namespace="other"),
        ]
    )
    for filters, expected in [
        ({}, ["default/db", "default/web", "other/web"]),
        ({"namespace": "other"}, ["other/web"]),
        ({"service": "web"}, ["default/web", "other/web"]),
        ({"service": "web", "namespace": "default"}, ["default/web"]),
        ({"selector": "team=shop,tier!=front"}, ["default/db"]),
        ({"selector": "tier"}, ["default/web"]),
        ({"selector": "!team"}, ["other/web"]),
        ({"selector": "team="}, []),
    ]:
        assert names(await client.list(Service, **filters)) == expected
        assert [each.service_key for each in await client.list(Deployment, **filters)] == expected


async def test_paging_shows_each_lasting_object_once_while_others_come_and_go(client, http):
    await client.apply(document(f"s{number}") for number in range(7))
    seen, query = [], {"limit": 2}
    while True:
        page = (await http.get("/v1/services", params=query)).json()
        seen += [item["metadata"]["name"] for item in page["items"]]
        if "continue" not in page:
            break
        query["continue"] = page["continue"]
        await client.delete(Service, seen[-1])
        await client.apply([document(f"a{len(seen)}")])
    assert seen == [f"s{number}" for number in range(7)]


async def test_a_read_sees_a_commit_that_was_never_announced(client, controllers, nats_server):
    assert await client.list(Node) == []
    nats_server.kill()
    await controllers.write("dispatcher", None, node("n1"))
    assert names(await client.list(Node)) == ["n1"]


async def test_without_the_store_nothing_stale_is_served(client, http, redis_server):
    await client.apply([document()])
    redis_server.kill()
    for call in (client.list(Service), client.status(), client.scale("web", 2)):
        with pytest.raises(Unavailable, match="Redis"):
            await call
    assert (await http.get("/readyz")).status_code == 503
    assert (await http.get("/healthz")).status_code == 200
    redis_server.start()
    assert (await client.get(Service, "web")).spec.replicas == 1


async def test_old_news_is_never_served_as_healthy(client, controllers):
    async def served():
        [listed] = await client.list(Service)
        [in_status] = (await client.status()).items
        assert listed == in_status == await client.get(Service, "web")
        return listed.status

    await client.apply([document()])
    await report_healthy(controllers)
    unknown = await served()
    assert unknown.health is Health.UNKNOWN
    assert "dispatcher" in unknown.reason

    await controllers.lead("dispatcher")
    assert (await served()).health is Health.HEALTHY
    await client.scale("web", 2)
    assert (await served()).health is Health.PROGRESSING


async def test_status_is_healthy_only_when_every_controller_has_a_leader(client, controllers):
    await controllers.lead(*(name for name in CONTROLLER_NAMES if name != "reaper"))
    status = await client.status()
    assert [each.name for each in status.controllers if not each.has_leader] == ["reaper"]
    assert not status.healthy
    await controllers.lead("reaper")
    assert (await client.status()).healthy


async def test_a_wait_ends_at_a_change_a_deletion_or_its_time(client):
    await client.apply([document(), document("other")])
    service = await client.get(Service, "web")
    assert await client.changed(service, wait=0.01) == service

    waiting = asyncio.create_task(client.changed(service, wait=60))
    await client.scale("other", 5)
    await client.scale("web", 2)
    service = await asyncio.wait_for(waiting, 30)
    assert service.spec.replicas == 2

    waiting = asyncio.create_task(client.changed(service, wait=60))
    await client.delete(Service, "web")
    with pytest.raises(NotFound):
        await asyncio.wait_for(waiting, 30)


async def test_a_waiting_request_does_not_hold_up_a_shutdown(api, client):
    await client.apply([document()])
    waiting = asyncio.create_task(client.changed(await client.get(Service, "web"), wait=60))
    await client.list(Service)
    await asyncio.wait_for(cancel(api), 30)
    await asyncio.wait_for(asyncio.gather(waiting, return_exceptions=True), 30)
    with pytest.raises(Unavailable, match="cannot reach the API"):
        await client.list(Service)


async def test_a_missing_service_comes_with_a_suggestion(client):
    await client.apply([document("website"), document("db", namespace="shop")])
    with pytest.raises(NotFound, match='did you mean "website"'):
        await client.get(Service, "websit")
    with pytest.raises(NotFound, match="there is one in namespace shop"):
        await client.status("db")
