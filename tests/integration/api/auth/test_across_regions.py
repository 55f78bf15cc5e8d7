"""What a token of east may do in west, through two joined APIs."""

import pytest

from covey.api.auth.caller import Caller
from covey.client import Conflict, Forbidden
from covey.schemas import Service
from covey.schemas.objects.token import Role
from tests.support.api.regions import across
from tests.support.objects import document

BOTH = across("east", "west")


async def test_a_token_reaches_only_the_regions_that_it_was_made_with(client, west, bearer):
    wide = await bearer("wide", "deployer", "default", regions=["west"])
    await wide.apply([BOTH])
    before = await client.regional_rollout("web")
    for narrow in (await bearer("ci", "deployer", "default"), await bearer("boss", "admin")):
        attempts = [
            narrow.apply([across("east", "west", name="other")]),
            narrow.apply([across("east", "west", name="other")], skip_regions=["west"]),
            narrow.plan([across("east", "west", name="other")]),
            narrow.apply([across("east")]),  # It would take the service from west.
            narrow.plan([across("east")]),
            narrow.delete(Service, "web"),
            narrow.abort("web"),
            narrow.steer_regions("skip", "web", only_region="east"),
            narrow.steer_regions("pause", "web", only_region="west"),
            *(narrow.steer_regions(v, "web") for v in ("pause", "promote", "unblock", "restart")),
        ]
        for attempt in attempts:
            with pytest.raises(Forbidden, match=r"cannot act in west.*--regions west"):
                await attempt
    with pytest.raises(Forbidden, match="make a token that reaches west"):
        await narrow.create_token("more", Role.ADMIN, regions=["west"])
    assert await client.regional_rollout("web") == before
    await narrow.steer_regions("pause", "web", only_region="east")
    await narrow.scale("web", 2)
    await wide.delete(Service, "web")


async def test_the_receiving_region_checks_the_token_itself(client, west, bearer, monkeypatch):
    monkeypatch.setattr(Caller, "require_reaching", lambda *_: None)
    narrow = await bearer("ci", "deployer", "default")
    for skip in ([], ["west"]):
        with pytest.raises(Conflict, match="west refuses web: the token was not made to reach"):
            await narrow.apply([BOTH], skip_regions=skip)
    assert await client.list(Service) == []


async def test_a_deployer_cannot_take_a_host_of_another_namespace_in_another_region(west, bearer):
    tags = ["traefik.enable=true", "traefik.http.routers.r.rule=Host(`bank.example.com`)"]
    routed = {
        "task": {"command": ["sleep"], "ports": {"http": {}}},
        "endpoints": {"http": {"port": "http", "tags": tags}},
    }
    await west.apply([document(namespace="bank", **routed)])
    deployer = await bearer("ci", "deployer", "default", regions=["*"])
    with pytest.raises(Conflict, match=r"west refuses web: .* route bank\.example\.com"):
        await deployer.apply([document(multiregion=BOTH["spec"]["multiregion"], **routed)])


@pytest.mark.parametrize("own", [document(), across("west")], ids=["plain", "multi-region"])
async def test_another_regions_service_is_taken_over_only_when_asked(client, west, own):
    await west.apply([own])
    for skip in ([], ["west"]):
        for call in (client.apply, client.plan):
            with pytest.raises(Conflict, match=r"service web of its own.*--adopt") as refused:
                await call([BOTH], skip_regions=skip)
            assert "--skip-region" not in str(refused.value)
    assert await client.list(Service) == []
    [plan] = await client.plan([BOTH], adopt=True)
    assert plan.regions[1].problem is None
    [applied] = await client.apply([BOTH], adopt=True)
    assert applied.outcome == "updated"
