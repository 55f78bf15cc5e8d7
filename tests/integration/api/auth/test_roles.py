import re

import pytest

from covey.api.routes.status import get_status
from covey.client import Forbidden, NotFound
from covey.schemas import Config, Deployment, Secret, Service
from tests.support.objects import document

ADMINS_ONLY = ("/v1/tokens", "/v1/join", "invitation", "/v1/backup", "/v1/gc", "rotate-key")


def allowed(method, path, role, namespace):
    """What the manual promises, worked out from the URL and not from the API's table."""
    reads = (method == "get" and "/exec" not in path) or path == "/v1/plan"
    if any(part in path for part in ADMINS_ONLY):
        return False
    if role == "viewer":
        return reads
    if "{namespace}" in path:
        return namespace == "shop"
    return path not in ("/metrics", "/v1/network/check") and (reads or path == "/v1/apply")


async def test_every_route_has_a_decision_and_keeps_to_it(http, bearer, controllers):
    paths = (await http.get("/openapi.json")).json()["paths"]
    operations = [operation for path in paths.values() for operation in path.values()]
    undeclared = [each["operationId"] for each in operations if "x-access" not in each]
    assert undeclared == [], "say with @requires who may use each route"
    routes = [(path, method) for path in paths for method in paths[path]]
    deployer, viewer = await bearer("ci", "deployer", "shop"), await bearer("eye", "viewer")
    before = await controllers.position()
    for role, holder, namespace, may in [
        ("deployer", deployer, "shop", "the deployer token ci may read and deploy only in"),
        ("deployer", deployer, "bank", "the deployer token ci may read and deploy only in"),
        ("viewer", viewer, "shop", "the viewer token eye may only read"),
    ]:
        for path, method in routes:
            url = re.sub(r"{\w+}", "pause", path.replace("{namespace}", namespace))
            # An unknown parameter ends the request just after it has been let in.
            response = await http.request(method, url, params={"x": "1"}, headers=holder.headers)
            expected = (200, 400) if allowed(method, path, role, namespace) else (403,)
            assert response.status_code in expected, (role, namespace, method, path)
            assert response.status_code != 403 or may in response.json()["error"]["message"]
    assert await controllers.position() == before


async def test_a_route_without_a_decision_is_closed(client, bearer, monkeypatch):
    monkeypatch.delattr(get_status, "access")
    with pytest.raises(Forbidden):
        await (await bearer("eye", "viewer")).status()
    assert (await client.status()).items == ()


async def test_a_deployer_sees_and_changes_nothing_of_another_namespace(client, http, bearer):
    deployer, viewer = await bearer("ci", "deployer", "shop"), await bearer("eye", "viewer")
    ports = {"command": ["true"], "ports": {"http": {}}}
    endpoints = {"web": {"port": "http", "tags": ["traefik.enable=true"]}}
    await client.apply([document("ledger", "bank", task=ports, endpoints=endpoints)])
    for holder, namespace in ((client, "bank"), (deployer, "shop")):
        await holder.set_secret("key", "x", namespace=namespace)
        await holder.set_config("key", "x", namespace=namespace)

    both = [document("web", "shop"), document("web", "bank")]
    for attempt in (deployer.apply, deployer.plan, viewer.apply):
        with pytest.raises(Forbidden):
            await attempt(both)
    assert len(await client.list(Service)) == 1
    await deployer.apply(both[:1])

    for kind in (Service, Deployment, Secret, Config):
        assert [each.metadata.namespace for each in await deployer.list(kind)] == ["shop"]
        with pytest.raises(Forbidden):
            await deployer.list(kind, namespace="bank")
    for path in ("/v1/status", "/v1/endpoints", "/v1/discovery/traefik"):
        assert "ledger" in (await http.get(path, headers=viewer.headers)).text
        assert "ledger" not in (await http.get(path, headers=deployer.headers)).text
    for path in ("/metrics", "/v1/discovery/prometheus"):
        assert (await http.get(path, headers=viewer.headers)).status_code == 200
    with pytest.raises(Forbidden):
        await deployer.status("web")  # Of the namespace default.
    with pytest.raises(NotFound, match="there is one in namespace bank"):
        await viewer.get(Service, "ledger", namespace="shop")
    with pytest.raises(NotFound, match=r"in namespace shop$"):
        await deployer.get(Service, "ledger", namespace="shop")

    deployer.fence("lock", "holder-12345", namespace="bank")
    with pytest.raises(Forbidden):
        await deployer.scale("web", 2, namespace="shop")
