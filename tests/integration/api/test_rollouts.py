import asyncio

import pytest

from covey.client import Conflict, Invalid, NotFound
from covey.schemas import Service
from tests.support.objects import document

ROLLOUT = "/v1/namespaces/default/services/web/rollout"


def release(name):
    return document(task={"command": ["echo", name]})


async def test_of_applies_that_race_for_one_generation_exactly_one_lands(client):
    await client.apply([release("first")], if_generation=0)
    racers = [client.apply([release(str(n))], if_generation=1) for n in range(5)]
    results = await asyncio.gather(*racers, return_exceptions=True)
    assert sum(isinstance(result, Conflict) for result in results) == 4
    assert (await client.get(Service, "web")).metadata.generation == 2
    with pytest.raises(Invalid, match="exactly one"):
        await client.apply([document("a"), document("b")], if_generation=0)


async def test_a_rollout_action_answers_the_deployment_and_refuses_what_cannot_be_done(
    client, http
):
    with pytest.raises(NotFound):
        await client.pause("web")
    await client.apply([release("a")])
    await client.apply([release("b")])
    assert (await client.pause("web")).spec.paused
    assert not (await client.resume("web")).spec.paused
    with pytest.raises(Conflict, match="no canaries"):
        await client.promote("web")
    assert (await http.post(f"{ROLLOUT}/undo")).status_code == 409  # Nothing has succeeded.
    for body in ({"to": 0}, {"to": "1"}, {"too": 1}):
        assert (await http.post(f"{ROLLOUT}/undo", json=body)).status_code == 422
    assert (await http.post(f"{ROLLOUT}/undo?to=1")).status_code == 400
    undone = await client.undo("web", to=1)
    assert (undone.spec.version, undone.spec.rollback_to) == (3, 1)
    assert [record.rollback_to for record in await client.history("web")] == [None, None, 1]
