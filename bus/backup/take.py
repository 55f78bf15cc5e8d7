"""Taking a backup: every object and the side hash at one position, while writers carry on."""

import asyncio
from typing import cast

from covey.bus.backend import Backend, LogSlice
from covey.bus.backup.file import pack
from covey.bus.errors import Unavailable
from covey.bus.store.client import Store
from covey.bus.store.commit import Position
from covey.bus.store.snapshot import take_snapshot
from covey.schemas.api.backup import Backup
from covey.schemas.objects.kinds import KINDS

_TRIES = 3


class _UpToSideHash:
    """A store whose log ends where the side hash was read, which is once the scans are over."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._end: Position | None = None
        self.scan = store.scan
        self.private: dict[bytes, bytes] = {}

    async def read_log(self, after: Position | None) -> LogSlice:
        if after and not self._end:
            _, era, sequence, fields = await self._store.run_script("backup")
            self._end = Position(int(era), sequence)
            self.private = dict(zip(fields[::2], fields[1::2], strict=True))
        log, end = await self._store.read_log(after), self._end
        if end is None or log.head.era != end.era:
            return log
        return LogSlice(end, [entry for entry in log.entries if entry.position <= end])


async def take_backup(store: Store, region: str) -> Backup:
    kinds = {name.encode(): kind for name, kind in KINDS.items()}
    for _ in range(_TRIES):
        source = _UpToSideHash(store)
        if snapshot := await take_snapshot(cast(Backend, source), kinds):
            return await asyncio.to_thread(pack, snapshot, source.private, region, store.now())
    raise Unavailable("Redis restarted or its log was trimmed during the backup; try again")
