"""Two joined APIs with no controllers, so a rollout stays as it was stored."""

import asyncio
from dataclasses import replace

import pytest

from covey.api.multiregion import precheck
from covey.client import Conflict, Invalid, NotFound
from covey.schemas import Deployment, Service
from covey.schemas.objects.region import Region
from tests.support.api.regions import across
from tests.support.monitoring import gauge
from tests.support.objects import document


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"region": "east", "peer_url": settings.nats_url})


async def test_a_joined_region_is_shown_without_its_credentials(client, http, settings):
    url = settings.nats_url.rpartition("@")[2].removeprefix("nats://")
    good = replace(await client.invitation(), name="west", nats_url=f"nats://peer:hunter2@{url}")
    with pytest.raises(Invalid) as refused:
        await client.add_region(replace(good, public_key="00" * 32, nats_url="hunter2"))
    assert [problem.path for problem in refused.value.problems] == ["publicKey", "natsUrl"]
    assert "hunter2" not in str(refused.value)

    await client.add_region(good)
    assert "hunter2" not in (await http.get("/v1/regions")).text
    assert [peer.metadata.name for peer in (await client.status()).unreachable] == ["west"]
    assert gauge((await http.get("/metrics")).text, "covey_region_up", peer="west") == 0
    await client.delete(Region, "west")
    assert await client.list(Region) == []


async def test_nothing_is_stored_unless_every_region_agrees(client, west):
    await west.apply([document(mode="global")])
    with pytest.raises(Invalid, match='did you mean "west"'):
        await client.apply([across("east", "wets")])
    with pytest.raises(Invalid, match="does not list this region"):
        await client.apply([across("west")])
    both = "west refuses web: .*global.* south cannot be reached.*--skip-region south"
    with pytest.raises(Conflict, match=both):
        await client.apply([document("other"), across("east", "west", "south")])
    assert await client.list(Service) == await client.list(Deployment) == []


async def test_the_same_manifest_names_the_rollout_that_is_under_way(client, west):
    manifest = across({"name": "east", "replicas": 2}, "west")
    [first] = await client.apply([manifest])
    assert (first.outcome, first.deployment, first.generation) == ("created", None, 1)
    before = await client.regional_rollout("web")
    [again] = await client.apply([manifest])
    assert (again.outcome, again.rollout) == ("unchanged", first.rollout)
    assert await client.regional_rollout("web") == before

    [there] = await west.apply([manifest], skip_regions=["west"])
    assert (there.outcome, there.rollout) == ("unchanged", first.rollout)
    assert [row.skipped for row in (await west.regional_rollout("web")).regions] == [False, True]
    [newer] = await west.apply([across("east", "west", command="other")])
    assert newer.rollout.order > first.rollout.order


async def test_a_pending_region_acts_and_deletes_without_a_service(client, http, west):
    path = "/v1/namespaces/default/services/web"
    assert (await http.put(path, json=across("west", "east", parallel=1))).status_code == 202
    [pending] = await client.list(Deployment, namespace="default", service="web")
    assert (pending.status.state, await client.list(Service)) == ("pending", [])
    with pytest.raises(Conflict, match="is being rolled out"):
        await client.apply([document()])
    with pytest.raises(Conflict, match="under way"):
        await client.restart("web", only_region="east")
    with pytest.raises(Conflict, match="ask that region"):
        await client.delete(Service, "web", only_region="west")
    with pytest.raises(Conflict, match="no other manifest"):
        await client.steer_regions("undo", "web")

    before = await client.regional_rollout("web")
    held = asyncio.create_task(client.regional_rollout("web", after=before.revision, wait=60))
    paused = await client.pause("web")
    assert (paused.metadata.uid, paused.status) == (pending.metadata.uid, pending.status)
    assert (await held).revision != before.revision
    assert (await client.steer_regions("restart", "web")).id.counter == 2

    await client.delete(Service, "web")
    assert (await client.regional_rollout("web")).deleting
    await client.apply([document()])
    with pytest.raises(NotFound, match="not a multi-region service"):
        await client.regional_rollout("web")


async def test_a_plan_has_a_row_for_each_region_even_an_unreachable_one(client, west):
    [plan] = await client.plan([across("east", {"name": "west", "replicas": 4}, "south")])
    assert [row.forecast and row.forecast.desired for row in plan.regions] == [1, 4, None]
    assert "cannot be reached" in plan.regions[2].problem


async def test_manifests_too_large_for_one_message_are_all_checked(client, west):
    large = [across("east", "west", name=f"web-{n}", command="x" * 100_000) for n in range(12)]
    first = await client.apply(large)
    assert [each.rollout for each in await west.apply(large)] == [each.rollout for each in first]


async def test_tags_that_traefik_could_not_use_are_refused(client):
    endpoints = {"http": {"port": "http", "tags": ["traefik.enable=true", "traefik.htp.x=1"]}}
    task = {"command": ["sleep"], "ports": {"http": {}}}
    for call in (client.apply, client.plan):
        with pytest.raises(Invalid, match=r"spec\.endpoints\.http\.tags: traefik\.htp"):
            await call([document(task=task, endpoints=endpoints)])


async def test_a_service_that_is_read_and_sent_back_sets_no_other_regions_count(client, http, west):
    path = "/v1/namespaces/default/services/web"
    [first] = await client.apply([across("east", "west")])
    await client.scale("web", 6)
    read = (await http.get(path)).json()
    [again] = await client.apply([read])
    assert (again.outcome, again.rollout) == ("unchanged", first.rollout)
    read["spec"]["task"]["command"] = ["other"]
    [plan] = await client.plan([read])
    assert [row.forecast.desired for row in plan.regions] == [6, 1]
    assert [change.path for change in plan.changes] == ["spec.task.command"]


async def test_a_port_that_is_taken_in_another_region_is_refused_beforehand(client, west):
    task = {"command": ["sleep"], "ports": {"http": {"publish": 80}}}
    await west.apply([document("other", task=task)])
    manifest = across("east", "west")
    manifest["spec"]["task"] = task
    [plan] = await client.plan([manifest])
    assert "the service other publishes it" in plan.regions[1].problem
    with pytest.raises(Conflict, match="west refuses web: web cannot publish port 80/tcp"):
        await client.apply([manifest])
    assert await client.list(Service) == []


async def test_an_older_region_is_given_no_manifest_even_if_skipped(client, west, monkeypatch):
    await client.apply([across("east", "west")])
    monkeypatch.setattr(precheck, "FORMAT", 1)
    for skipped in ([], ["west"]):
        with pytest.raises(Conflict, match="west refuses web: it runs an older Covey"):
            await client.apply([across("east", "west", command="new")], skip_regions=skipped)
    await client.delete(Service, "web")
    assert (await client.regional_rollout("web")).deleting


async def test_every_region_needs_the_dependencies_unless_the_apply_brings_them(client, west):
    web, db = across("east", "west", dependsOn={"db": "ready"}), across("east", "west", name="db")
    with pytest.raises(Conflict, match="west refuses web: it has no service db"):
        await client.apply([web, document("db")])
    planned, _ = await client.plan([web, document("db")])
    assert [bool(row.problem) for row in planned.regions] == [False, True]
    await client.apply([web, db])
    deployments = await client.list(Deployment, namespace="default", service="web")
    assert [each.spec.awaits for each in deployments] == [("db",)]
