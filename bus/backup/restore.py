"""Restoring a backup: stage it beside the store, then swap it in with one script."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from covey.bus.backup.file import Saved
from covey.bus.backup.scripts import link_of, run_script
from covey.bus.errors import Refused, Unavailable
from covey.bus.store.client import Store
from covey.bus.store.commit import Position
from covey.bus.store.ownership import script_rules
from covey.schemas import CoveyError, Service
from covey.schemas.objects.kinds import claims_of

RESTORED_AT = "cluster/restored-at"
"""In the side hash, the time of the latest restore in ms."""

_CLAIMS, _PRIVATE = "covey:claims", "covey:private"
_STAGED_SECONDS = 3600
"""What a restore that was killed has staged goes away after this."""
_FIELDS_PER_WRITE = 500
_STAGE = """#!lua
redis.call('HSET', KEYS[1], unpack(ARGV, 2))
return redis.call('EXPIRE', KEYS[1], ARGV[1])"""

Hashes = dict[str, dict[str, bytes]]


class Occupied(Refused):
    """The store has services, which a restore would wipe out."""


def hashes_of(saved: Saved) -> Hashes:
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


async def restore_backup(store: Store, saved: Saved) -> Position:
    """Replace all that a store without services holds, or nothing. Returns the new head."""
    staging, hashes = f"covey:restoring:{uuid.uuid4().hex}:", hashes_of(saved)
    try:
        # An occupied store is refused before staging can use up its memory.
        await _swap(store, saved, staging, {_CLAIMS: -1})
        for name, fields in hashes.items():
            await _stage(store, staging + name, fields)
        sizes = {name: len(fields) for name, fields in hashes.items()}
        if head := await _swap(store, saved, staging, sizes):
            return head
        raise Unavailable("Redis lost part of the backup; nothing was changed, so try again")
    finally:
        with suppress(CoveyError):
            await link_of(store).ask(lambda redis: redis.unlink(*(staging + n for n in hashes)))


async def _stage(store: Store, key: str, fields: Mapping[str, bytes]) -> None:
    items = iter(fields.items())
    while batch := [each for item in islice(items, _FIELDS_PER_WRITE) for each in item]:

        def write(redis: Any, batch: list[str | bytes] = batch) -> Any:
            return redis.eval(_STAGE, 1, key, _STAGED_SECONDS, *batch)

        await link_of(store).ask(write)


async def _swap(
    store: Store, saved: Saved, staging: str, sizes: Mapping[str, int]
) -> Position | None:
    """None, with nothing changed, unless each staged hash has the size that is given for it."""
    services = script_rules()["kinds"][Service.__name__]["revisions_key"]
    named = (staging, services, saved.checksum, saved.header.era, saved.header.sequence + 1)
    pairs = (each for pair in sizes.items() for each in pair)
    outcome, *details = await run_script(store, "restore", *named, RESTORED_AT, *pairs)
    if outcome == b"occupied":
        count, last_restored = details
        if last_restored == saved.checksum.encode():
            raise Occupied(
                "this backup has already been restored here, and the store has services; "
                "nothing was changed"
            )
        raise Occupied(
            f"the store has {count} service{'' if count == 1 else 's'}, so nothing was changed; "
            "restore into an empty Redis. Do not delete the services, which would stop their tasks"
        )
    return Position(int(details[0]), details[1]) if outcome == b"ok" else None
