"""Every build opens a store of format 1, whole. If this fails, fix the build and not the files."""

import asyncio
import json
from collections import Counter

import pytest

from covey.api.main import run_api
from covey.api.settings import ApiSettings
from covey.bus.backup.file import unpack
from covey.bus.backup.restore import restore_backup
from covey.bus.crypto.keyring import Keyring
from covey.bus.store.side_hash import open_value
from covey.client import Client
from covey.client.errors import Refused
from covey.common.background import cancel
from covey.schemas import Service
from covey.schemas.api.backup import parse_backup
from covey.schemas.base import to_data
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.claims import claims_of
from covey.schemas.objects.secrets import ContentRevision
from tests.support.backup.format_1 import BACKUP, DUMP, FACTS, dump, load
from tests.support.backup.store import everything
from tests.support.controllers.world import World

KEYS, KNOWN = json.loads(DUMP.read_text()), json.loads(FACTS.read_text())
EVERY_KIND = {
    *("Service", "ServiceVersion", "Deployment", "Task", "Node", "RemovedNode", "Sweep", "Token"),
    *("Region", "Federation", "Secret", "Config", "ContentRevision", "HeldKeys", "Volume"),
}


@pytest.fixture(params=["Redis's keys", "a backup"])
async def opened(request, store, redis_client):
    if request.param == "a backup":
        await restore_backup(store, unpack(parse_backup(BACKUP.read_bytes())))
    else:
        load(redis_client, KEYS)
    return await everything(store)


def lost_from(now, stored):
    """The stored fields that were not read as they were written. Unknown ones fail no parse."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return [(name, *at) for name in stored for at in lost_from(now.get(name), stored[name])]
    if isinstance(stored, list) and isinstance(now, list) and len(now) == len(stored):
        if all(isinstance(each, str) for each in (*now, *stored)):  # It may be a set.
            now, stored = sorted(now), sorted(stored)
        return [at for pair in zip(now, stored, strict=True) for at in lost_from(*pair)]
    return [] if now == stored else [(stored, now)]


async def test_every_object_field_claim_and_value_is_read(opened, store, redis_client):
    documents = {(kind.__name__, key): to_data(obj) for (kind, key), obj in opened.items()}
    counts = {k.split(":")[2]: len(v) for k, v in KEYS.items() if k.startswith("covey:revisions:")}
    assert Counter(kind for kind, _ in documents) == counts
    assert set(counts) == EVERY_KIND
    for name, parts in KEYS.items():
        if name.startswith("covey:parts:"):
            kind, part = name.split(":")[2:]
            for key, text in parts.items():
                assert not lost_from(documents[kind, key][part], json.loads(text)), (name, key)

    claims = {claim: key for (_, key), obj in opened.items() for claim in claims_of(obj)}
    assert claims == KEYS["covey:claims"] == dump(redis_client)["covey:claims"]
    assert KEYS["covey:private"].items() <= dump(redis_client)["covey:private"].items()
    keyring = Keyring(KNOWN["secretsKey"], "the test")
    values = {
        obj.spec.content: open_value(obj, await store.private(obj.value_id), keyring)
        for obj in opened.values()
        if isinstance(obj, ContentRevision)
    }
    assert values == {"secret/password": b"hunter2", "config/motd": b"hello"}


async def test_its_tokens_still_work_and_no_controller_replaces_a_task(
    opened, redis_server, nats_server, free_port
):
    listen = f"127.0.0.1:{free_port()}"
    servers = {"redis_url": redis_server.url, "nats_url": nats_server.url}
    api = asyncio.create_task(run_api(ApiSettings(**servers, listen=listen, admin_token="new")))
    await asyncio.sleep(0)  # It listens before its first await.
    try:
        async with Client(f"http://{listen}", KNOWN["viewerToken"], timeout=90) as viewer:
            assert (await viewer.get(Service, "web")).spec.replicas == 2
            with pytest.raises(Refused, match="admin"):
                await viewer.backup()
        async with Client(f"http://{listen}", "new", timeout=90) as admin:
            assert await admin.join_token() == KNOWN["joinToken"]
            assert len(unpack(await admin.backup()).records) == len(opened)
    finally:
        await cancel(api)

    world = World(nodes=0, region="east")
    for (kind, key), obj in opened.items():
        world.view.put(kind, key, obj)
    world.now = unpack(parse_backup(BACKUP.read_bytes())).header.taken_at
    for name in ("replicated-orchestrator", "global-orchestrator"):
        controller = world.controllers[name]
        for key in controller.keys(world.view):
            changes = controller.reconcile(world.view, key, world.moment).changes
            assert all(old and old.wanted == new.wanted for old, new in changes)


async def test_its_manifests_still_read_as_the_specs_that_are_stored(opened):
    """Or else applying one again would deploy it again."""
    for key, spec in KEYS["covey:parts:Service:spec"].items():
        heading = {"apiVersion": "covey/v1", "kind": "Service", "metadata": {"name": "any"}}
        [manifest] = check_manifests([heading | {"spec": json.loads(spec)}])
        assert manifest.spec == opened[Service, key].spec
