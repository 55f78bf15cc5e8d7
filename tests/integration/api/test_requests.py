import json
import re

import pytest

from covey.api.main import run_api
from covey.client import Client, Invalid, Unauthorized
from covey.schemas import CoveyError, Service
from covey.schemas.manifest.limits import MAX_FILE_BYTES
from tests.support.api.server import TOKEN
from tests.support.objects import document

OPEN = {"/healthz", "/readyz"}


async def operations(http):
    paths = (await http.get("/openapi.json")).json()["paths"]
    return [(method, re.sub(r"{\w+}", "pause", path)) for path in paths for method in paths[path]]


async def test_every_route_but_the_probes_needs_the_token(http):
    routes = await operations(http)
    assert {("get", "/metrics"), ("post", "/v1/apply"), ("get", "/v1/join-token")} < set(routes)
    del http.headers["Authorization"]
    for method, path in routes:
        for given in (None, b"Bearer wrong", b"Bearer \xff", f"Basic {TOKEN}".encode()):
            headers = {"Authorization": given} if given else {}
            response = await http.request(method, path, headers=headers)
            assert response.status_code == (200 if path in OPEN else 401), (method, path, given)


async def test_every_data_route_refuses_an_unknown_parameter(http):
    for method, path in await operations(http):
        if path.startswith("/v1/"):
            response = await http.request(method, path, params={"dryRun": "true"})
            assert response.status_code == 400, (method, path)
            assert response.json()["error"]["message"] == "dryRun: unknown parameter"


async def test_bad_requests_share_one_error_shape_and_store_nothing(http, client):
    web = "/v1/namespaces/default/services/web"
    for status, method, path, body in [
        (400, "GET", "/v1/services?limit=0", None),
        (400, "GET", "/v1/services?continue=nonsense", None),
        (400, "GET", "/v1/services?namespace=", None),
        (400, "GET", "/v1/tasks?selector==x", None),
        (400, "GET", f"{web}?after=1&wait=nan", None),
        (400, "GET", "/v1/namespaces/default/tasks/a%09b", None),
        (400, "PUT", "/v1/namespaces/A%0Ab/services/web", json.dumps(document())),
        (404, "GET", "/v1/nothing", None),
        (404, "GET", "/docs", None),
        (405, "POST", "/v1/services", None),
        (413, "POST", "/v1/apply", " " * (MAX_FILE_BYTES + 1)),
        (422, "POST", "/v1/apply", ""),
        (422, "POST", "/v1/apply", "[" * 100_000),
        (422, "POST", "/v1/apply", b"\xff\x00\xfe"),
        (422, "PUT", web, "[]"),
        (422, "PUT", web, '{"metadata": 1}'),
        (422, "PUT", f"{web}/scale", '{"replicas": 1, "replicas": 2}'),
        (422, "PATCH", "/v1/nodes/n/labels", '{"labels": {"\\ud800": "\\ud800"}}'),
    ]:
        response = await http.request(method, path, content=body)
        assert response.status_code == status, (path, response.text)
        assert set(response.json()["error"]) == {"code", "message", "problems"}
    assert await client.list(Service) == []


async def test_openapi_describes_what_is_served(http):
    described = await http.get("/openapi.json")
    schemas = described.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', described.text)) == set(schemas)
    served = (await http.put("/v1/namespaces/default/services/web", json=document())).json()
    assert set(schemas["Service"]["properties"]) == set(served)
    assert set(schemas["ServiceStatus"]["properties"]) == set(served["status"])


async def test_a_taken_address_is_explained(api, settings):
    with pytest.raises(CoveyError, match=f"cannot listen on {settings.listen}"):
        await run_api(settings)


async def test_the_client_goes_past_a_proxy_to_loopback(api, settings, monkeypatch, free_port):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    async with Client(f"http://{settings.listen}", "wrong") as client:
        with pytest.raises(Unauthorized):
            await client.status()


async def test_a_name_cannot_lead_the_client_to_another_object(client):
    await client.apply([document()])
    for name in ("x/../web", "web?", "web#", "..", ""):
        with pytest.raises(Invalid):
            await client.delete(Service, name)
    assert len(await client.list(Service)) == 1
