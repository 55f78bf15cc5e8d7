"""Every build opens a store of each format, whole. If this fails, fix the build, not the files."""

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
from covey.schemas import Job, Service, Task
from covey.schemas.api.backup import parse_backup
from covey.schemas.base import to_data
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.claims import claims_of
from covey.schemas.objects.secrets import ContentRevision
from tests.support.backup import format_1, format_2
from tests.support.backup.format_1 import dump, load
from tests.support.backup.store import everything
from tests.support.controllers.world import World

FIRST_KINDS = {
    *("Service", "ServiceVersion", "Deployment", "Task", "Node", "RemovedNode", "Sweep", "Token"),
    *("Region", "Federation", "Secret", "Config", "ContentRevision", "HeldKeys", "Volume"),
}
EVERY_KIND = {
    format_1: FIRST_KINDS,
    format_2: {*FIRST_KINDS, "Job", "Run", "ReceiptCall", "NetworkPlan", "RollCall"},
}


@pytest.fixture(params=EVERY_KIND, ids=["format 1", "format 2"])
def files(request):
    return request.param


@pytest.fixture
def keys(files):
    return json.loads(files.DUMP.read_text())


@pytest.fixture(params=["Redis's keys", "a backup"])
async def opened(request, files, keys, store, redis_client):
    if request.param == "a backup":
        await restore_backup(store, unpack(parse_backup(files.BACKUP.read_bytes())))
    else:
        load(redis_client, keys)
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


async def test_every_object_field_claim_and_value_is_read(opened, files, keys, store, redis_client):
    documents = {(kind.__name__, key): to_data(obj) for (kind, key), obj in opened.items()}
    counts = {k.split(":")[2]: len(v) for k, v in keys.items() if k.startswith("covey:revisions:")}
    assert Counter(kind for kind, _ in documents) == counts
    assert set(counts) == EVERY_KIND[files]
    for name, parts in keys.items():
        if name.startswith("covey:parts:"):
            kind, part = name.split(":")[2:]
            for key, text in parts.items():
                assert not lost_from(documents[kind, key][part], json.loads(text)), (name, key)

    claims = {claim: key for (_, key), obj in opened.items() for claim in claims_of(obj)}
    held = dump(redis_client)["covey:claims"]
    assert keys["covey:claims"].items() <= held.items() <= claims.items()
    # Format 1 has no claims on names. The API refuses a name that is in use without them too.
    unclaimed = {claim.split()[0] for claim in claims.keys() - keys["covey:claims"].keys()}
    assert unclaimed == ({"name"} if files is format_1 else set())
    assert keys["covey:private"].items() <= dump(redis_client)["covey:private"].items()
    keyring = Keyring(json.loads(files.FACTS.read_text())["secretsKey"], "the test")
    values = {
        obj.spec.content: open_value(obj, await store.private(obj.value_id), keyring)
        for obj in opened.values()
        if isinstance(obj, ContentRevision)
    }
    assert values == {"secret/password": b"hunter2", "config/motd": b"hello"}


async def test_its_tokens_still_work_and_no_controller_replaces_a_task(
    opened, files, redis_server, nats_server, free_port
):
    known = json.loads(files.FACTS.read_text())
    listen = f"127.0.0.1:{free_port()}"
    servers = {"redis_url": redis_server.url, "nats_url": nats_server.url}
    api = asyncio.create_task(run_api(ApiSettings(**servers, listen=listen, admin_token="new")))
    await asyncio.sleep(0)  # It listens before its first await.
    try:
        async with Client(f"http://{listen}", known["viewerToken"], timeout=90) as viewer:
            assert (await viewer.get(Service, "web")).spec.replicas == 2
            with pytest.raises(Refused, match="admin"):
                await viewer.backup()
        async with Client(f"http://{listen}", "new", timeout=90) as admin:
            assert await admin.join_token() == known["joinToken"]
            assert len(unpack(await admin.backup()).records) == len(opened)
    finally:
        await cancel(api)

    world = World(nodes=0, region="east")
    for (kind, key), obj in opened.items():
        world.view.put(kind, key, obj)
    world.now = unpack(parse_backup(files.BACKUP.read_bytes())).header.taken_at
    for name in ("replicated-orchestrator", "global-orchestrator", "job-orchestrator"):
        controller = world.controllers[name]
        for key in controller.keys(world.view):
            changes = controller.reconcile(world.view, key, world.moment).changes
            tasks = (change for change in changes if isinstance(change.obj, Task))
            assert all(old and old.wanted == new.wanted for old, new in tasks)


async def test_its_manifests_still_read_as_the_specs_that_are_stored(opened, keys):
    """Or else applying one again would deploy it again."""
    for kind in (Service, Job):
        heading = {"apiVersion": "covey/v1", "kind": kind.__name__, "metadata": {"name": "any"}}
        for key, spec in keys.get(f"covey:parts:{kind.__name__}:spec", {}).items():
            [manifest] = check_manifests([heading | {"spec": json.loads(spec)}])
            assert manifest.spec == opened[kind, key].spec
