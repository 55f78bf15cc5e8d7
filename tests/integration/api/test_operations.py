"""Metrics, collection and node maintenance."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from covey.client import Invalid, NotFound, Unavailable
from covey.schemas import Availability, Health, Node, Service
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.node import RemovedNode
from covey.schemas.objects.service import ServiceStatus
from tests.support.monitoring import gauge
from tests.support.objects import document, node
from tests.support.waiting import until


async def test_metrics_have_the_served_status_and_forget_what_is_deleted(client, http, controllers):
    await client.apply([document(namespace="shop")])
    service = (await controllers.view()).get(Service, "shop/web")
    counts = {"desired": 5, "running": 4, "ready": 3, "lost": 1}
    status = ServiceStatus(health=Health.DEGRADED, contested=2, observed_generation=1, **counts)
    await controllers.write("status", service, replace(service, status=status))
    web = {"region": "local", "namespace": "shop", "service": "web"}
    scrape = (await http.get("/metrics")).text
    assert gauge(scrape, "covey_service_health", health="unknown", **web) == 1
    assert gauge(scrape, "covey_controller_up", controller="dispatcher") == 0

    await controllers.write("dispatcher", None, node("n1"))
    scrape = (await http.get("/metrics")).text
    for count, expected in counts.items():
        assert gauge(scrape, f"covey_service_replicas_{count}", **web) == expected
    for health in Health:
        assert gauge(scrape, "covey_service_health", health=health) == (health == "degraded")
    assert gauge(scrape, "covey_service_contested_slots", **web) == 2
    assert gauge(scrape, "covey_deployment_state", state="running", **web) == 1
    assert gauge(scrape, "covey_deployment_state", state="failed", **web) == 0
    assert gauge(scrape, "covey_node_up", region="local", node="n1") == 1
    assert gauge(scrape, "covey_controller_up", controller="dispatcher") == 1

    await client.delete(Service, "web", namespace="shop")
    assert 'service="web"' not in (await http.get("/metrics")).text


async def test_a_scrape_fails_without_the_store(http, redis_server):
    assert (await http.get("/metrics")).status_code == 200
    redis_server.kill()
    assert (await http.get("/metrics")).status_code == 503


async def test_collections_take_turns_and_need_a_reaper(client, controllers):
    async def sweeps():
        return list((await controllers.view()).all(Sweep).values())

    with pytest.raises(Unavailable, match="reaper controller has no leader"):
        await client.collect_garbage()
    assert await sweeps() == []

    await controllers.lead("reaper")
    requests = asyncio.gather(*(client.collect_garbage() for _ in range(3)))
    for _ in range(3):
        [sweep] = await until(sweeps)
        assert not requests.done()
        await controllers.write("reaper", sweep, None)
    assert [collected.tasks for collected in await requests] == [0, 0, 0]
    assert await sweeps() == []


async def test_a_drain_keeps_its_deadline_until_another_is_given(client, http, controllers):
    await controllers.write("dispatcher", None, node("n1"))
    first = await client.set_availability("n1", Availability.DRAINING)
    assert await client.set_availability("n1", Availability.DRAINING) == first
    sooner = await client.set_availability("n1", Availability.DRAINING, deadline=timedelta())
    assert sooner.spec.drain_by < first.spec.drain_by

    with pytest.raises(Invalid, match="only with draining"):
        await client.set_availability("n1", Availability.ACTIVE, deadline=timedelta(hours=1))
    for body in ({}, {"availability": "off"}, {"availability": "draining", "deadline": "-1s"}):
        assert (await http.put("/v1/nodes/n1/availability", json=body)).status_code == 422
    assert await client.get(Node, "n1") == sooner
    assert (await client.set_availability("n1", Availability.CORDONED)).spec.drain_by is None


async def test_a_deleted_node_is_gone_and_its_key_is_remembered(client, controllers):
    joined = node("n1")
    joined = replace(joined, status=replace(joined.status, public_key="ab12"))
    await controllers.write("dispatcher", None, joined)
    assert (await client.delete(Node, "n1")).metadata.uid == joined.metadata.uid
    assert list((await controllers.view()).all(RemovedNode)) == ["ab12"]
    with pytest.raises(NotFound):
        await client.delete(Node, "n1")
