"""Joining and parting regions, and what a joined region may do."""

import asyncio

import httpx2
import nats
import pytest

from tests.support.cluster.multiregion import REGIONS
from tests.support.paths import ROOT
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.xdist_group("federation")

EXAMPLE = ROOT / "examples" / "regions" / "hello.yaml"


def test_dev_starts_regions_that_share_nothing_and_know_each_other(federation):
    regions = federation.regions.values()
    for key in ("api", "token", "nats", "redis"):
        assert len({region.info[key] for region in regions}) == len(REGIONS)
    for region in regions:
        assert [node["metadata"]["name"] for node in region.nodes()] == ["node-1"]
        assert region.peers().keys() == set(REGIONS) - {region.name}
        assert region.log("api")
    assert federation.name == "east"


def test_a_removed_region_is_refused_until_it_is_added_again(web):
    cluster = web.cluster
    web.let_pass("v1")
    cluster.covey("region", "remove", "south")
    try:
        assert "south" not in cluster.peers()
        refused = cluster.covey("apply", "-f", web.file("v1"), check=False)
        assert refused.returncode == 1
        assert "south" in refused.stderr
        assert web.states() == (None, None, None)
    finally:
        cluster.covey("region", "add", "south")
    cluster.covey("apply", "-f", web.file("v1"))
    web.wait_on("v1", "v1", "v1")


async def test_a_peers_credentials_are_good_for_nothing_else(federation):
    forbidden = [
        *("covey.east.commits", "covey.east.up.node-1", "covey.east.down.node-1"),
        *("covey.east.control.logs", "covey.east.events.service.default.web"),
        *("covey.west.peers.news.east", "$JS.API.INFO", "_INBOX.x"),
    ]
    writes = [*forbidden, "covey.east.peer-replies.x"]
    reads = [*forbidden, "covey.east.peers.news.west", ">"]
    errors = asyncio.Queue()
    async with await nats.connect(federation.info["peerNats"], error_cb=errors.put) as client:
        for subject in writes:
            await client.publish(subject)
        for subject in reads:
            await client.subscribe(subject)
        await until(lambda: errors.qsize() >= len(writes) + len(reads))
    refusals = [str(errors.get_nowait()).partition(" for ")[2] for _ in writes + reads]
    assert refusals == [
        *(f'publish to "{subject.lower()}"' for subject in writes),
        *(f'subscription to "{subject.lower()}"' for subject in reads),
    ]


def test_the_example_answers_with_its_region(federation):
    federation.covey("apply", "-f", EXAMPLE)

    def answers(region):
        [endpoint] = eventually(lambda: region.get("/v1/endpoints", service="hello")["items"])
        urls = [f"http://{each['host']}:{each['port']}" for each in endpoint["addresses"]]
        return [httpx2.get(url, trust_env=False).text for url in urls]

    assert [answers(region) for region in federation.regions.values()] == [
        ["Hello from east, v1, using east-db\n"] * 2,
        ["Hello from west, v1, using shared-db\n"],
        ["Hello from south, v1, using shared-db\n"],
    ]
