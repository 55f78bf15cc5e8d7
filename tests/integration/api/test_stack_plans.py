"""A stack's plan must foresee what its members do to one another."""

import pytest

from tests.support.controllers.jobs import job
from tests.support.objects import document, node

DATA = {"command": ["work"], "volumes": [{"name": "data", "path": "data", "shared": True}]}


def on(name):
    return {"constraints": [f"node.name == {name}"]}


@pytest.fixture(autouse=True)
async def nodes(api, controllers):
    for name in ("n1", "n2"):
        await controllers.write("dispatcher", None, node(name))


@pytest.mark.parametrize(("job_node", "fits"), [("n1", True), ("n2", False)])
async def test_a_service_and_a_job_that_share_a_new_volume_need_one_node(client, job_node, fits):
    files = [document(task=DATA, placement=on("n1")), job(task=DATA, placement=on(job_node))]
    plans = (await client.plan_stack("shop", files)).items
    assert [not each.unfit for each in plans] == [fits, fits]
    assert [each.outcome for each in plans] == ["created", "created"]
