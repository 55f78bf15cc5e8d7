"""Secrets and configs through the API, in this process, on real Redis and NATS."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from covey.api.main import run_api
from covey.bus.crypto.keyring import Keyring, new_key
from covey.client import Client, Conflict, NotFound
from covey.common.background import cancel
from covey.controllers.main import run_controllers
from covey.controllers.settings import ControllerSettings
from covey.schemas import Config, Secret, Service
from covey.schemas.objects.secrets import HELD_KEYS, MAX_VALUE_BYTES, ContentRevision, HeldKeys
from tests.support.api.server import TOKEN
from tests.support.controllers.secrets import uses
from tests.support.objects import document
from tests.support.waiting import until


def user(name="web", **spec):
    return document(name, task={"command": ["sleep", "600"]} | uses("db"), **spec)


@pytest.fixture
def api_with(settings, free_port):
    @asynccontextmanager
    async def start(keys):
        own = {"secrets_key": keys, "listen": f"127.0.0.1:{free_port()}"}
        serving = asyncio.create_task(run_api(settings.model_copy(update=own)))
        await asyncio.sleep(0)
        try:
            async with Client(f"http://{own['listen']}", TOKEN, timeout=90) as client:
                yield client
        finally:
            await cancel(serving)

    return start


@asynccontextmanager
async def running(name, settings, controllers, keys=None):
    shared = settings.model_dump(include={"region", "redis_url", "nats_url"})
    job = asyncio.create_task(
        run_controllers(ControllerSettings(**shared, secrets_key=keys), [name])
    )
    following = asyncio.create_task(controllers.cache.run())
    try:
        yield
    finally:
        await cancel(job, following)


async def test_values_are_kept_exactly_and_bad_ones_are_refused_without_an_echo(client, http):
    largest = bytes(range(256)) * (MAX_VALUE_BYTES // 256)
    for value in (b"", largest, b"=line\n"):
        await client.set_config("app", value, allow_empty=True)
        assert await client.config_value("app") == value
    path = "/v1/namespaces/default/secrets/db"
    assert (await http.put(path, json={"text": "hunter2"})).status_code == 201
    before = await client.get(Secret, "db")
    assert (await client.set_secret("db", b"hunter2")).outcome == "unchanged"

    for body in ('{"text": hunter2}', '{"hunter2": 1}', '{"base64": "hunter2!"}', "hunter2", "{}"):
        refused = await http.put(path, content=body)
        assert (refused.status_code, "hunter2" in refused.text) == (422, False)
    refused = await http.put(path, json={"text": "x" * (MAX_VALUE_BYTES + 1)})
    assert (refused.status_code, "at most 500Ki" in refused.text) == (413, True)
    assert (await http.get(f"{path}/value")).status_code == 404
    assert await client.list(Secret) == [before]
    assert await client.list(Config, namespace="other") == []


async def test_a_missing_one_is_named_by_apply_and_by_a_peer(client, west):
    await client.set_secret("db", "elsewhere", namespace="other")
    with pytest.raises(Conflict, match="web uses secret db, which does not exist"):
        await client.apply([document("first"), user()])
    await client.set_secret("db", "hunter2")
    both = user(multiregion={"regions": [{"name": "east"}, {"name": "west"}]})
    with pytest.raises(Conflict, match="west refuses web: web uses secret db"):
        await client.apply([both])
    assert await client.list(Service) == []


async def test_a_plan_names_a_missing_or_changed_secret_and_never_a_value(client, west):
    with pytest.raises(Conflict, match="web uses secret db, which does not exist"):
        await client.plan([user()])
    await client.set_secret("db", "hunter2")
    both = user(multiregion={"regions": [{"name": "east"}, {"name": "west"}]})
    [plan] = await client.plan([both])
    assert "uses secret db" in plan.regions[1].problem

    await client.apply([user()])
    await client.set_secret("db", "hunter3")
    await client.undo("web", to=1)
    [plan] = await client.plan([user()])
    assert [(each.path, each.effect) for each in plan.changes] == [("secret/db", "replace")]
    assert "hunter" not in repr(plan)


async def test_every_one_of_many_users_rolls_in_commits_of_the_usual_size(client, controllers):
    await client.set_secret("db", "one")
    await client.apply([user(f"web-{number}") for number in range(150)])
    start = await controllers.position()
    done = await client.set_secret("db", "two")
    assert [(each.version, each.behind) for each in done.services] == [(2, None)] * 150
    entries = (await controllers.bus.read_log(start)).entries
    assert max(entry.text.count(b"\n") for entry in entries) <= 200
    with pytest.raises(Conflict, match=r"secret db is in use by web-0, .* and 140 more"):
        await client.delete(Secret, "db")


async def test_a_value_leaves_redis_once_nothing_refers_to_it(client, settings, controllers):
    await client.set_secret("db", "one")
    await client.apply([user()])
    [revision] = (await controllers.view()).all(ContentRevision).values()
    await client.delete(Service, "web")
    await client.delete(Secret, "db")
    with pytest.raises(NotFound):
        await client.get(Secret, "db")
    assert await controllers.bus.private(revision.value_id)
    async with running("reaper", settings, controllers):
        await until(lambda: not controllers.cache.view.all(ContentRevision))
    assert await controllers.bus.private(revision.value_id) is None


async def test_a_key_is_rotated_only_to_one_that_the_dispatcher_has(
    api_with, settings, controllers
):
    old, new = new_key(), new_key()

    async def dispatcher_with(keys):
        def recorded():
            held = controllers.cache.view.get(HeldKeys, HELD_KEYS)
            return held and held.spec.fingerprints == Keyring(keys, "").fingerprints

        async with running("dispatcher", settings, controllers, keys):
            await until(recorded, 60)

    async with api_with(None) as client:
        with pytest.raises(Conflict, match="the API has no key for secrets"):
            await client.set_secret("db", "one")
        await client.set_config("app", "needs no key")
    await dispatcher_with(old)
    async with api_with(old) as client:
        await client.set_secret("db", "one")
        await client.apply([user()])
        await client.set_secret("db", "two")
    async with api_with(f"{new}, {old}") as both, api_with(new) as only_new:
        with pytest.raises(Conflict, match="which the dispatcher lacks"):
            await both.rotate_secrets_key()
        await dispatcher_with(f"{new},{old}")
        rotation = await only_new.rotate_secrets_key()
        assert (rotation.encrypted, len(rotation.unreadable)) == (0, 2)
        assert "secret db in namespace default" in rotation.unreadable[0]
        rotation = await both.rotate_secrets_key()
        assert (rotation.encrypted, rotation.unreadable) == (2, ())
        assert (await only_new.set_secret("db", "two")).outcome == "unchanged"
        assert (await only_new.get(Service, "web")).rollout.version == 2
