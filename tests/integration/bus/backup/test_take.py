"""A backup is the store at one position, whatever is written while it is taken."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import pytest

from covey.bus.cache.cache import Cache
from covey.bus.cache.view import Change
from covey.bus.errors import Unavailable
from covey.common.background import cancel
from covey.schemas import Metadata
from covey.schemas.objects.kinds import OWNERSHIP
from covey.schemas.objects.secrets import Config, ContentRevision, ContentSpec, RevisionSpec
from tests.support.backup.store import Unannounced, saved_from
from tests.support.objects import START
from tests.support.waiting import until


class Writer:
    """Each commit points a config at a new revision and value, and deletes the old ones."""

    def __init__(self, store):
        self.cache = Cache(store, [Config, ContentRevision])
        self.positions = {}

    async def step(self):
        await self.cache.catch_up()
        view, name = self.cache.view, f"r{len(self.positions)}"
        old, spec = view.get(Config, "default/motd"), ContentSpec(revision=name, updated_at=START)
        metadata = Metadata(name="motd", namespace="default", uid="motd")
        revision = ContentRevision(
            metadata=Metadata(name=name, uid=name),
            spec=RevisionSpec(namespace="default", content="config/motd"),
        )
        stale = list(view.all(ContentRevision).values())
        new = replace(old, spec=spec) if old else Config(metadata=metadata, spec=spec)
        changes = [Change(old, new), Change(None, revision), *(Change(r, None) for r in stale)]
        private = {r.value_id: None for r in stale} | {revision.value_id: b"\0\t\n" + name.encode()}
        commit = self.cache.prepare("api", changes, private=private)
        self.positions[name] = await self.cache.commit(commit)

    def check(self, saved):
        name = saved.records[Config, "default/motd"].obj.spec.revision
        assert set(saved.records) == {(Config, "default/motd"), (ContentRevision, name)}
        assert saved.private == {f"content/{name}": b"\0\t\n" + name.encode()}
        assert (saved.header.era, saved.header.sequence) == self.positions[name]


@pytest.fixture
async def writer(redis_server, monkeypatch):
    """It may also delete revisions, which is the reaper's job, so that one commit does it all."""
    rule = OWNERSHIP[ContentRevision]._replace(delete={"api"})
    monkeypatch.setitem(OWNERSHIP, ContentRevision, rule)
    async with aclosing(Unannounced(redis_server.url, timeout=60)) as own:
        yield Writer(own)


def before_each_read(store, monkeypatch, act):
    async def read(real, argument):
        await act()
        return await real(argument)

    for name in ("scan", "read_log"):
        monkeypatch.setattr(store, name, partial(read, getattr(store, name)))


async def test_objects_and_side_hash_agree_despite_a_commit_before_every_read(
    store, writer, monkeypatch
):
    before_each_read(store, monkeypatch, writer.step)
    writer.check(await saved_from(store))


async def test_backups_under_load_are_each_of_one_position(store, writer):
    async def keep_writing():
        while True:
            await writer.step()

    await writer.step()
    load = asyncio.create_task(keep_writing())
    try:
        backups = [await saved_from(store) for _ in range(10)]
        last = backups[-1].header.sequence
        await until(lambda: max(writer.positions.values()).sequence > last)
    finally:
        await cancel(load)
    for saved in backups:
        writer.check(saved)


async def test_a_store_that_keeps_being_rewound_gives_an_error_and_no_backup(
    store, redis_client, monkeypatch
):
    async def begin_an_era():
        redis_client.hdel("covey:head", "replid")

    before_each_read(store, monkeypatch, begin_an_era)
    with pytest.raises(Unavailable, match="during the backup"):
        await saved_from(store)
