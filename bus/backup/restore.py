"""Restoring a backup: stage it beside the store, then swap it in with one script."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from operator import methodcaller

from covey.bus.backup.file import BackupContents
from covey.bus.cache.view import Change
from covey.bus.crypto.sealing import CLUSTER_IDENTITY, ClusterIdentity
from covey.bus.errors import Refused, Unavailable
from covey.bus.store.client import Store
from covey.bus.store.commit import Position
from covey.bus.store.ownership import script_rules
from covey.bus.store.requirements import RESTORING
from covey.schemas import CoveyError, Job, Service
from covey.schemas.objects.claims import claims_of
from covey.schemas.objects.token import Token

RESTORED_AT = "cluster/restored-at"
"""In the side hash, the time of the latest restore in ms."""

_CLAIMS, _PRIVATE = "covey:claims", "covey:private"
_WORKLOADS = (Service, Job)
_STAGED_SECONDS = 3600
"""What a restore that was killed has staged goes away after this."""
_FIELDS_PER_WRITE = 500
_STAGE = """#!lua
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
return redis.call('EXPIRE', KEYS[1], ARGV[1])"""

Hashes = dict[str, dict[str, bytes]]


class StoreNotEmpty(Refused):
    """The store has services or jobs, which a restore would wipe out."""


def hashes_of(saved: BackupContents) -> Hashes:
    """Every hash that a restore replaces, by its key. Claims follow from the objects."""
    layout = script_rules()["kinds"]
    hashes: Hashes = {_CLAIMS: {}, _PRIVATE: saved.private}
    for keys in layout.values():
        hashes |= {name: {} for name in (keys["revisions_key"], *keys["part_keys"])}
    for (kind, key), (obj, revisions, parts) in saved.records.items():
        keys = layout[kind.__name__]
        hashes[keys["revisions_key"]][key] = " ".join(map(str, revisions)).encode()
        for name, part in zip(keys["part_keys"], parts, strict=True):
            if part:
                hashes[name][key] = part
        hashes[_CLAIMS] |= dict.fromkeys(claims_of(obj), key.encode())
    return hashes


async def restore_backup(store: Store, saved: BackupContents) -> Position:
    """Replace all that a store with no service or job holds, or nothing. Returns the new head."""
    await store.pool.check(RESTORING)
    staging, hashes = f"covey:restoring:{uuid.uuid4().hex}:", hashes_of(saved)
    try:
        # A store that is in use is refused before staging can use up its memory.
        await _swap(store, saved, staging, {_CLAIMS: -1})
        for name, fields in hashes.items():
            await _stage(store, staging + name, fields)
        sizes = {name: len(fields) for name, fields in hashes.items()}
        if head := await _swap(store, saved, staging, sizes):
            return head
        raise Unavailable("Redis lost part of the backup; nothing was changed, so try again")
    finally:
        with suppress(CoveyError):
            await store.pool.ask(lambda redis: redis.unlink(*(staging + n for n in hashes)))


async def _stage(store: Store, key: str, fields: Mapping[str, bytes]) -> None:
    items = iter(fields.items())
    while batch := [each for item in islice(items, _FIELDS_PER_WRITE) for each in item]:
        await store.pool.ask(methodcaller("eval", _STAGE, 1, key, _STAGED_SECONDS, *batch))


async def _swap(
    store: Store, saved: BackupContents, staging: str, sizes: Mapping[str, int]
) -> Position | None:
    """None, with nothing changed, unless each staged hash has the size that is given for it."""
    layout, header = script_rules()["kinds"], saved.header
    keys = (layout[kind.__name__]["revisions_key"] for kind in _WORKLOADS)
    named = (staging, *keys, saved.checksum, header.era, header.sequence + 1)
    pairs = (each for pair in sizes.items() for each in pair)
    outcome, *details = await store.run_script("restore", *named, RESTORED_AT, *pairs)
    if outcome == b"occupied":
        counts, last_restored = details
        found = " and ".join(
            f"{count} {kind.__name__.lower()}{'' if count == 1 else 's'}"
            for kind, count in zip(_WORKLOADS, counts, strict=True)
            if count
        )
        if last_restored == saved.checksum.encode():
            raise StoreNotEmpty(
                f"this backup has already been restored here, and the store has {found}; "
                "nothing was changed"
            )
        raise StoreNotEmpty(
            f"the store has {found}, so nothing was changed; restore into an empty Redis. "
            "Do not delete services or jobs, which would stop their tasks"
        )
    return Position(int(details[0]), details[1]) if outcome == b"ok" else None


def disable_tokens(saved: BackupContents, now: datetime) -> list[Token]:
    """Any token may have been revoked since the backup, so none works after a restore.

    Each stays listed, as expired, so that the operator can see what to make again.
    """
    tokens = [record.obj for record in saved.records.values() if isinstance(record.obj, Token)]
    working = [token for token in tokens if not token.spec.expired(now)]
    for token in tokens:
        saved.private.pop(token.hash_id, None)
    for token in working:
        saved.amend(Change(token, replace(token, spec=replace(token.spec, expires_at=now))))
    return working


def replace_join_token(saved: BackupContents) -> None:
    """The cluster keeps its id and key, so the nodes that the backup knows get back in."""
    if stored := saved.private.get(CLUSTER_IDENTITY):
        saved.private[CLUSTER_IDENTITY] = ClusterIdentity.load(stored).with_new_secret()
