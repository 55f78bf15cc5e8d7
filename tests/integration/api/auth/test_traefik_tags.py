import pytest

from covey.client import Forbidden
from tests.support.objects import document


def routed(namespace, *tags, **spec):
    tags = ["traefik.enable=true", *(f"traefik.{tag}" for tag in tags)]
    task = {"command": ["true"], "ports": {"http": {}}}
    endpoints = {"web": {"port": "http", "tags": tags}}
    return document("app", namespace, task=task, endpoints=endpoints, **spec)


async def test_a_deployers_tags_stay_in_its_namespace(client, bearer):
    deployer = await bearer("ci", "deployer", "shop")
    await client.apply([routed("bank", "http.routers.r.rule=Host(`bank.example`)")])
    await client.apply([routed("shop-two")])
    for tag, why in {
        "http.routers.r.service=bank_app_web_default@http": "refer to",
        "http.routers.r.service=shop-two_app_web_default@http": "refer to",
        "http.routers.r.service=api@internal": "refer to",
        "http.routers.r.service=other@file": "refer to",
        "http.routers.r.middlewares=zip,bank_app_web_login@http": "refer to",
        "http.middlewares.m.chain.middlewares=bank_app_web_login@http": "refer to",
        "http.middlewares.m.errors.service=bank_app_web_default@http": "refer to",
        "http.routers.r.rule=Host(`BANK.example`) && Path(`/login`)": "another namespace",
        "http.routers.r.rule=Host(`web.app.shop-two`)": "another namespace",
        "tcp.routers.r.rule=HostSNI(`bank.example`)": "another namespace",
        "http.routers.r.rule=PathPrefix(`/`)": "not limited",
        "tcp.routers.r.rule=HostSNI(`*`)": "not limited",
        "udp.routers.r.entrypoints=dns": "not limited",
    }.items():
        with pytest.raises(Forbidden, match=why):
            await deployer.apply([routed("shop", tag)])

    own = "http.routers.r.middlewares=zip,login@file,shop_other_web_zip@http"
    await deployer.apply([routed("shop", own, "http.routers.r.rule=Host(`shop.example`)")])
    # What an admin has allowed, a deployer may keep.
    await client.apply([routed("shop", "udp.routers.r.entrypoints=dns")])
    await deployer.apply([routed("shop", "udp.routers.r.entrypoints=dns", replicas=2)])
