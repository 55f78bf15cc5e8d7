import base64
import json

from tests.support.bus.subscriber import Mirror, pulling
from tests.support.waiting import until

KINDS = ("service", "task", "node", "deployment", "secret", "config", "volume", "region")
PASSWORD = b"correct-horse-battery"


def listed(cluster, kind):
    items = cluster.get(f"/v1/{kind}s")["items"]
    return {"/".join(filter(None, map(o["metadata"].get, ("namespace", "name")))): o for o in items}


async def test_a_plain_subscriber_rebuilds_what_the_api_shows(cluster):
    mirror, secret = Mirror(), "/v1/namespaces/default/secrets/feed-password"

    async def follow():
        """Each time on a new connection, from where the durable consumer was left."""
        async with pulling(cluster.info["nats"], mirror, "rebuilder") as pull:

            async def agrees():
                await pull()
                return all(mirror.of(kind) == listed(cluster, kind) for kind in KINDS)

            await until(agrees, 90)

    cluster.request("PUT", secret, json={"base64": base64.b64encode(PASSWORD).decode()})
    try:
        task = {"command": ["sleep", "600"], "secrets": [{"name": "feed-password", "env": "P"}]}
        cluster.apply("fed", replicas=2, task=task)
        cluster.wait_healthy("fed")
        await follow()
        assert mirror.of("service")["default/fed"]["spec"]["replicas"] == 2
        assert "default/feed-password" in mirror.of("secret")
    finally:
        cluster.delete_services()
        cluster.request("DELETE", secret)
    await follow()
    assert mirror.of("task") == {}
    everything = json.dumps(mirror.events).encode()
    assert PASSWORD not in everything
    assert base64.b64encode(PASSWORD) not in everything
