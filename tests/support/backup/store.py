"""A store without NATS, to take backups of and restore them to."""

import base64
import gzip
import subprocess
from contextlib import aclosing
from dataclasses import replace

import pytest

from covey.bus.backup.file import unpack
from covey.bus.backup.take import take_backup
from covey.bus.cache.cache import Cache
from covey.bus.store.client import Store
from covey.schemas.api.backup import checksum, parse_backup
from covey.schemas.objects.kinds import KINDS
from tests.support.backup.format_1 import BACKUP
from tests.support.cluster import warm
from tests.support.cluster.dev import clean_environment


class Unannounced(Store):
    """A store without NATS, which its caches follow through the log."""

    def watch(self, receive):
        pass

    async def aclose(self):
        await self.close()


async def everything(store):
    """All of a store's objects, by kind and key."""
    cache = Cache(store, KINDS.values())
    await cache.catch_up()
    return objects_in(cache.view)


def objects_in(view):
    return {(kind, key): obj for kind in KINDS.values() for key, obj in view.all(kind).items()}


async def saved_from(store):
    return unpack(await take_backup(store, "local"))


@pytest.fixture
async def store(redis_server):
    async with aclosing(Unannounced(redis_server.url, timeout=60)) as opened:
        yield opened


def restore(url, file, *flags, input="", **env):
    env = clean_environment() | {"COVEY_REDIS_URL": url} | env
    arguments, options = (
        ["restore", str(file), *flags],
        {"env": env, "input": input, "timeout": 120},
    )
    if warm.WANTED:
        return warm.run(arguments, **options)
    return subprocess.run([*warm.COVEY, *arguments], capture_output=True, text=True, **options)


def edited(old, new):
    """The fixture with a change, and a checksum to match."""
    backup = parse_backup(BACKUP.read_bytes())
    text = gzip.decompress(base64.b64decode(backup.data))
    assert old in text
    data = base64.b64encode(gzip.compress(text.replace(old, new))).decode()
    return replace(backup, data=data, sha256=checksum(data))
