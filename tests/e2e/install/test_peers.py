"""Two installed regions, each with its own certificate authority."""

import asyncio
import json

from covey.bus.crypto.sealing import new_private_key, public_key_of
from covey.client import Client
from covey.common.tls import with_authority
from covey.schemas.objects.region import Invitation
from tests.support.waiting import eventually


def test_regions_with_different_authorities_reach_each_other(install, shell):
    regions = {}
    for name in ("east", "west"):
        site = install("redis", "nats", region=name)
        shell.start_control_plane(site)
        regions |= json.loads((site.root / "client/client.yaml").read_text())["regions"]
    config = shell.home / "both.yaml"
    config.write_text(json.dumps({"regions": regions}))
    west = regions["west"]
    flags = ["--url", west["url"], "--ca", west["ca"]]
    viewer = shell.run("token", "create", "eye", "--role=viewer", "--region=west", config=config)
    for given, token, why in [
        (flags[:2], west["token"], "name its CA's certificate with --ca FILE"),
        (flags, viewer, "in west, cannot do that without an admin's token"),
        (flags, "", "no token was given"),
    ]:
        piped = [*given, "--token-file", "-"]
        refused = shell.attempt("region", "add", "west", *piped, config=config, input=token)
        assert refused.returncode != 0
        assert why in refused.stderr
    shell.run("region", "add", "west", *flags, config=config, peer_token=west["token"])

    def reaches_the_other(name):
        listed = shell.run("get", "regions", "-o", "json", "--region", name, config=config)
        [other] = json.loads(listed)["items"]
        return other["status"]["reachable"]

    eventually(lambda: all(map(reaches_the_other, regions)), timeout=60)


def test_a_region_says_why_a_peers_nats_turns_it_away(install, shell):
    east, west = install("redis", "nats", region="east"), install("nats", region="west")
    shell.start_control_plane(east)
    config = east.root / "client/client.yaml"
    api = json.loads(config.read_text())["regions"]["east"]
    url, key = west.nats_url("peer"), public_key_of(new_private_key()).hex()

    async def add(url):
        async with Client(api["url"], api["token"], api["ca"]) as client:
            await client.add_region(Invitation(name="west", public_key=key, nats_url=url))

    for stale, why in [
        (with_authority(url.replace("peer:", "peer:x"), west.ca), "its NATS refuses the password"),
        (with_authority(url, east.ca), "its NATS has a certificate that is not trusted"),
    ]:
        asyncio.run(add(stale))
        eventually(lambda why=why: why in shell.run("get", "regions", config=config), timeout=60)
