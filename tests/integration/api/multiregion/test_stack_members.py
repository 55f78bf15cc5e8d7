"""Multi-region services as members of a stack, between two joined APIs with no controllers."""

import pytest

from covey.bus.crypto.keyring import new_key
from covey.client import Conflict
from covey.schemas import Secret, Service, Stack
from tests.support.api.regions import across
from tests.support.objects import document

LOGIN = {
    "apiVersion": "covey/v1",
    "kind": "Secret",
    "metadata": {"name": "login"},
    "spec": {"text": "hunter2"},
}
USES_LOGIN = {"command": ["serve"], "secrets": [{"name": "login", "env": "LOGIN"}]}
PUBLISHES = {"command": ["serve"], "ports": {"http": {"publish": 80}}}
OTHER = document("other")


@pytest.fixture
def settings(settings):
    own = {"region": "east", "peer_url": settings.nats_url, "secrets_key": new_key()}
    return settings.model_copy(update=own)


def web(task=None, regions=("east", "west"), **options):
    manifest = across(*regions, **options)
    manifest["spec"]["task"] = task or manifest["spec"]["task"]
    return manifest


def names(members):
    return [each.name for each in members]


@pytest.mark.parametrize("regions", [("east", "west"), ("west", "east")])
async def test_it_is_pruned_from_every_region_even_before_its_turn(client, west, regions):
    files = [web(regions=regions, parallel=1), OTHER]
    await client.apply_stack("shop", files)
    assert not (await client.apply_stack("shop", files, prune=True)).stack.changed
    assert names((await client.apply_stack("shop", [OTHER])).stack.left) == ["web"]
    for ask in (client.plan_stack, client.apply_stack):
        assert names((await ask("shop", [OTHER], prune=True)).stack.pruned) == ["web"]
    assert (await client.regional_rollout("web")).deleting
    assert [each.metadata.name for each in await client.list(Service)] == ["other"]


async def test_it_goes_with_its_stack(client, west):
    await client.apply_stack("shop", [web()])
    assert names((await client.delete(Stack, "shop")).spec.members) == ["web"]
    assert (await client.regional_rollout("web")).deleting
    assert await client.list(Service) == []


async def test_a_namesake_in_this_region_is_not_the_stacks(client, west):
    await client.apply_stack("shop", [web()])
    await client.delete(Service, "web")
    await client.apply([document()])
    assert (await client.delete(Stack, "shop")).spec.members == ()
    assert len(await client.list(Service)) == 1


async def test_the_same_apply_may_bring_its_secret_to_this_region_only(client, west):
    files = [web(USES_LOGIN), LOGIN]
    with pytest.raises(Conflict, match=r"^west refuses web: web uses secret login"):
        await client.apply_stack("shop", files)
    assert await client.list(Secret) == []
    await west.apply([LOGIN])
    plan = await client.plan_stack("shop", files)
    assert [row.problem for row in plan.items[0].regions] == [None, None]
    await client.apply_stack("shop", files)
    again = await client.apply_stack("shop", files)
    assert {each.outcome for each in again.items} == {"unchanged"}


async def test_it_gets_the_port_of_a_member_that_is_pruned(client, west):
    await client.apply_stack("shop", [document("old", task=PUBLISHES)])
    plan = await client.plan_stack("shop", [web(PUBLISHES)], prune=True)
    assert [row.problem for row in plan.items[0].regions] == [None, None]
    await client.apply_stack("shop", [web(PUBLISHES)], prune=True)
    assert [each.metadata.name for each in await client.list(Service)] == ["web"]


async def test_a_secret_stays_for_a_service_whose_turn_has_not_come(client, west):
    await client.apply_stack("shop", [LOGIN])
    await west.apply([LOGIN])
    await client.apply([web(USES_LOGIN, ("west", "east"), parallel=1)])
    assert names((await client.delete(Stack, "shop")).spec.left) == ["login"]
