"""A published port or a name has one holder, however the requests arrive."""

import asyncio

import pytest

from covey.api.main import run_api
from covey.client import Client, Conflict
from covey.common.background import cancel
from covey.schemas import Service
from tests.support.api.server import TOKEN
from tests.support.objects import document


def service(name, *aliases, namespace=None, **port):
    task = {"command": ["sleep"], "ports": {"http": port}, "network": {"aliases": list(aliases)}}
    return document(name, namespace, task=task)


async def test_a_clash_is_refused_by_name_and_nothing_is_stored(client):
    await client.apply([service("web", "shop", publish=80), service("db", host=5432)])
    for wanted, complaint in (
        ([service("a", publish=80)], "a cannot publish port 80/tcp: the service web publishes it"),
        ([service("a", namespace="x", host=80)], "host port 80/tcp: the service default/web pub"),
        ([service("a", publish=5432)], "the service db has it as a host port"),
        ([service("a", "Shop")], 'alias "shop": the service web has that name as an alias'),
        ([service("a", "db")], "the service db has that name"),
        ([service("shop")], "shop cannot be created: the service web has that name as an alias"),
        ([service("a", publish=81), service("b", publish=81)], "the service b publishes it"),
        ([service("a", "b"), service("b")], "the service b has that name"),
        ([service("a", publish=7710, protocol="udp")], "nodes reach one another on it"),
    ):
        for call in (client.plan, client.apply):
            with pytest.raises(Conflict, match=complaint):
                await call([service("harmless"), *wanted])
    assert len(await client.list(Service)) == 2
    elsewhere = service("a", "shop", "db", namespace="x", publish=80, protocol="udp")
    await client.apply([elsewhere, service("b", host=5432)])


async def test_ports_and_names_pass_between_services_in_one_apply_and_on_deletion(client):
    await client.apply([service("a", "x", publish=80), service("b", "y", publish=81)])
    swapped = [service("a", "y", publish=81), service("b", "x", publish=80)]
    assert [plan.outcome for plan in await client.plan(swapped)] == ["updated"] * 2
    await client.apply(swapped)
    assert [each.outcome for each in await client.apply(swapped)] == ["unchanged"] * 2
    await client.delete(Service, "b")
    await client.apply([service("c", "x", publish=80)])


async def test_a_token_is_not_told_who_holds_a_port_in_another_namespace(client, bearer):
    await client.apply([service("payroll", namespace="finance", publish=80)])
    deployer = await bearer("ci", "deployer", "shop")
    with pytest.raises(Conflict, match="a service in another namespace publishes it") as refusal:
        await deployer.apply([service("web", namespace="shop", publish=80)])
    assert "payroll" not in str(refusal.value) and "finance" not in str(refusal.value)


async def test_of_two_apis_that_race_for_a_port_or_an_alias_one_wins(client, settings, free_port):
    listen = f"127.0.0.1:{free_port()}"
    serving = asyncio.create_task(run_api(settings.model_copy(update={"listen": listen})))
    await asyncio.sleep(0)
    async with Client(f"http://{listen}", TOKEN) as other:
        for n in range(1, 11):
            aliases, port = ([f"x{n}"], {}) if n % 2 else ([], {"publish": n})
            results = await asyncio.gather(
                client.apply([service(f"a{n}", *aliases, **port)]),
                other.apply([service(f"b{n}", *aliases, **port)]),
                return_exceptions=True,
            )
            [refusal] = (each for each in results if isinstance(each, Conflict))
            assert "take it from that service" in str(refusal)
    await cancel(serving)
