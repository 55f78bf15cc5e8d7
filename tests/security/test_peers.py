"""Two installed regions, each with its own certificate authority."""

import json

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
    shell.run("region", "add", "west", *flags, config=config, peer_token=west["token"])

    def reaches_the_other(name):
        listed = shell.run("get", "regions", "-o", "json", "--region", name, config=config)
        [other] = json.loads(listed)["items"]
        return other["status"]["reachable"]

    eventually(lambda: all(map(reaches_the_other, regions)), timeout=60)
