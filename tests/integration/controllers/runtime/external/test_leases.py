from datetime import timedelta

import pytest

from covey.bus.store.client import Store
from covey.client import Client, Conflict, Invalid
from covey.schemas import Service
from tests.support.api.server import TOKEN
from tests.support.objects import document
from tests.support.waiting import until

LONG = timedelta(minutes=10)
FIRST, SECOND = "first-holder", "second-holder"


async def test_a_lease_has_one_holder_until_it_is_released_or_runs_out(client):
    assert await client.lease("acquire", "mine", FIRST, duration=LONG)
    assert not await client.lease("release", "mine", SECOND)
    assert not await client.lease("acquire", "mine", SECOND)
    assert await client.lease("acquire", "mine", SECOND, namespace="shop")
    await client.lease("release", "mine", FIRST)
    assert await client.lease("acquire", "mine", SECOND, duration=timedelta(seconds=1))
    await until(lambda: client.lease("acquire", "mine", FIRST, duration=LONG))
    assert not await client.lease("renew", "mine", SECOND)

    for name, holder, duration in [("No", FIRST, LONG), ("a", "b c", LONG), ("a", FIRST, 2 * LONG)]:
        with pytest.raises(Invalid):
            await client.lease("acquire", name, holder, duration=duration)


async def test_a_users_lease_is_never_a_built_in_controllers(client, controllers):
    assert await client.lease("acquire", "scheduler", FIRST, duration=LONG)
    assert await controllers.bus.leaders() == set()
    await controllers.lead("scheduler")
    await client.lease("release", "scheduler", FIRST)
    assert await client.lease("acquire", "scheduler", SECOND)
    assert await controllers.bus.leaders() == {"scheduler"}


async def test_a_deposed_leaders_writes_are_refused(client, settings, monkeypatch):
    await client.apply([document()])
    await client.lease("acquire", "mine", FIRST, duration=LONG)
    async with Client(f"http://{settings.listen}", TOKEN, timeout=90) as leader:
        leader.fence("mine", FIRST)
        await leader.scale("web", 2)
        commit = Store.commit

        async def depose_first(store, *args):
            await client.lease("release", "mine", FIRST)
            return await commit(store, *args)

        # The first request loses the lease at the last moment, and the second arrives without it.
        monkeypatch.setattr(Store, "commit", depose_first)
        for _ in range(2):
            with pytest.raises(Conflict, match="no longer holds the lease default/mine"):
                await leader.scale("web", 3)
        assert (await leader.get(Service, "web")).spec.replicas == 2
    assert (await client.scale("web", 4)).spec.replicas == 4
