import asyncio
from dataclasses import replace

import pytest

from covey.bus.crypto.sealing import JoinToken
from covey.client import Conflict, Invalid, NotFound
from covey.schemas import Deployment, DeploymentState, Node, Service
from covey.schemas.manifest.limits import MAX_DOCUMENTS
from covey.schemas.objects.kinds import to_document
from tests.support.objects import document, node

WEB = "/v1/namespaces/default/services/web"


async def finish(controllers, name, state):
    deployment = (await controllers.view()).get(Deployment, f"default/{name}")
    finished = replace(deployment, status=replace(deployment.status, state=state))
    await controllers.write("deployment-watcher", deployment, finished)


async def test_apply_says_what_changed_and_which_deployment_to_wait_for(client, controllers):
    [created] = await client.apply([document()])
    [again] = await client.apply([document()])
    assert (created.outcome, again.outcome) == ("created", "unchanged")
    assert again.deployment == created.deployment is not None

    await finish(controllers, created.deployment, DeploymentState.SUCCESSFUL)
    [scaled] = await client.apply([document(replicas=3)])
    assert (scaled.outcome, scaled.version, scaled.deployment) == ("updated", 1, None)

    [changed] = await client.apply([document(task={"command": ["true"]})])
    assert (changed.outcome, changed.version) == ("updated", 2)

    await finish(controllers, changed.deployment, DeploymentState.FAILED)
    [retried] = await client.apply([document(task={"command": ["true"]})])
    assert retried.deployment not in (None, changed.deployment)


async def test_a_request_that_changes_nothing_writes_nothing(client, http, controllers):
    await client.apply([document(replicas=2, labels={"team": "shop"})])
    before = await controllers.position()
    assert (await http.put(WEB, json=(await http.get(WEB)).json())).status_code == 200
    await client.scale("web", 2)
    assert await controllers.position() == before


async def test_one_refused_document_stores_none(client):
    await client.apply([document("taken")])
    with pytest.raises(Invalid) as refusal:
        await client.apply([document("good"), document("bad", replcas=2)])
    [problem] = refusal.value.problems
    assert (problem.document, problem.path) == (1, "spec.replcas")
    with pytest.raises(Conflict, match="mode cannot be changed"):
        await client.apply([document("good"), document("taken", mode="global")])
    assert [service.metadata.name for service in await client.list(Service)] == ["taken"]


async def test_the_largest_apply_is_one_commit(client):
    await client.apply(document(f"s{number}") for number in range(MAX_DOCUMENTS))
    services = await client.list(Service)
    assert len(services) == MAX_DOCUMENTS
    assert len({service.metadata.revision for service in services}) == 1


async def test_put_takes_its_place_from_the_url_and_gives_the_document(http, client):
    path = "/v1/namespaces/shop/services/web"
    created = await http.put(path, json=document())
    assert created.status_code == 201
    assert created.json() == to_document(await client.get(Service, "web", namespace="shop"))
    elsewhere = [document(namespace=name) for name in ("other", "default")]
    for other in (document("db"), *elsewhere, [document(), document("db")]):
        assert (await http.put(path, json=other)).status_code == 422
    assert len(await client.list(Service)) == 1


async def test_concurrent_writes_all_land(client):
    manifests = [document(task={"command": ["sleep", str(number)]}) for number in range(20)]
    results = await asyncio.gather(*(client.apply([manifest]) for manifest in manifests))
    assert sorted(applied.version for [applied] in results) == list(range(1, 21))


async def test_scale_keeps_the_version_and_refuses_what_cannot_be(client, http):
    await client.apply([document(), document("everywhere", mode="global")])
    scaled = await client.scale("web", 0)
    assert (scaled.spec.replicas, scaled.rollout.version, scaled.metadata.generation) == (0, 1, 2)
    with pytest.raises(Conflict, match="global"):
        await client.scale("everywhere", 2)
    for replicas in (-1, 10**9, True, "2", 1.5, None):
        assert (await http.put(f"{WEB}/scale", json={"replicas": replicas})).status_code == 422
    unknown = await http.put(f"{WEB}/scale", json={"replicas": 1, "force": True})
    assert unknown.json()["error"]["message"] == "force: unknown field"


async def test_a_deleted_service_is_gone_and_its_name_is_free(client):
    [first] = await client.apply([document()])
    assert (await client.delete(Service, "web")).metadata.uid == first.uid
    with pytest.raises(NotFound):
        await client.delete(Service, "web")
    [second] = await client.apply([document()])
    assert (second.outcome, second.version) == ("created", 1)
    assert second.deployment != first.deployment


async def test_labelling_a_node_leaves_its_other_labels(client, controllers):
    await controllers.write("dispatcher", None, node("n.1", labels={"zone": "a", "old": "x"}))
    labelled = await client.label_node("n.1", {"disk": "ssd", "old": None})
    assert labelled.metadata.labels == {"zone": "a", "disk": "ssd"}
    for bad in ({"ok": "1", "not ok": "1"}, {"k": "\x1b"}, {f"k{n}": "" for n in range(300)}):
        with pytest.raises(Invalid):
            await client.label_node("n.1", bad)
    assert await client.get(Node, "n.1") == labelled


async def test_the_join_token_stays_the_same(client):
    token = await client.join_token()
    assert str(JoinToken.parse(token)) == token == await client.join_token()
