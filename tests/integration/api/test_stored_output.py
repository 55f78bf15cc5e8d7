"""Earlier builds stored a failed task's stderr. It is neither served nor published again."""

import json
from dataclasses import replace

import pytest
import redis

from covey.api.multiregion.state import regional_rollout
from covey.bus.store.snapshot import take_snapshot
from covey.cli.wait.last_lines import output_of
from covey.controllers.relay.cursor import ResetReason
from covey.controllers.relay.events import KINDS, EventEncoder
from tests.support.backup.format_1 import DUMP, load
from tests.support.controllers.regions import Regions
from tests.support.objects import START

STORED = DUMP.read_text()


@pytest.fixture(autouse=True)
def earlier_store(redis_server):
    assert '\\"stderr\\":\\"no\\"' in STORED
    with redis.Redis.from_url(redis_server.url) as raw:
        load(raw, json.loads(STORED))


async def test_stored_output_reaches_no_answer_and_no_event(http, controllers):
    for kind in ("tasks", "deployments"):
        text = (await http.get(f"/v1/{kind}")).text
        assert "exited with code 3" in text
        assert '"stderr":"' not in text

    snapshot = await take_snapshot(controllers.bus, KINDS)
    events = EventEncoder("east", 2**20).reset(ResetReason.INTERRUPTED, snapshot, START)
    feed = b"".join(event.body for event in events)
    assert b"exited with code 3" in feed
    assert b'"stderr":"' not in feed


async def test_a_task_that_is_gone_or_out_of_reach_is_explained(client, http):
    tasks = (await http.get("/v1/tasks")).json()["items"]
    failed = next(task for task in tasks if task["status"]["state"] == "failed")["metadata"]
    lines = await client.last_lines(failed["name"], namespace=failed["namespace"])
    assert (lines.stderr, lines.output_problem.startswith("The output of ")) == (None, True)
    assert await output_of(client, "default", "web-1-0") == (
        "\nThe output of web-1-0 is gone: the task was collected."
    )


def test_a_regions_report_is_served_without_it():
    regions = Regions()
    regions.deploy()
    known = regions.known("east")
    reports = {name: replace(each, stderr="no") for name, each in known.ledger.reports.items()}
    stored = replace(known, ledger=replace(known.ledger, reports=reports))
    rollout = regional_rollout(regions["east"].view, stored, "east", watched=True)
    assert [row.report.stderr for row in rollout.regions] == [None] * 3
