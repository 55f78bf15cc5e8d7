"""The tasks that this node may have started, or has freed. It starts none again."""

import asyncio
import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.files import append
from covey.agent.tasks.receipts import Receipts
from covey.common.background import wait_for_event
from covey.common.files import replace_file, sync_directory
from covey.schemas.protocol import Report

KEPT = 20_000


class Ledger:
    """It is synced before a task starts, so it is accurate after a power cut.

    A run's task is entered by its receipt, and any other by its uid. Each of the two is one file
    for all tasks, so that a batch of starts waits for a single sync.
    """

    def __init__(self, directory: Path) -> None:
        self.receipts = Receipts()
        self._uid_file = _SyncedFile(directory / "freed")
        self._receipt_file = _SyncedFile(directory / "receipts")
        self._uids: dict[str, None] = {}
        self._writing_uids = threading.Lock()
        self._writing_receipts = asyncio.Lock()
        self._requested: set[str] = set()
        self._has_requests = asyncio.Event()

    def load(self) -> None:
        self._take(self._uid_file.read().decode(errors="replace").split())
        self.receipts = Receipts(self._receipt_file.read())

    def __contains__(self, uid: str) -> bool:
        return uid in self._uids or self.receipts.is_stored(uid)

    def request(self, uid: str) -> None:
        """Ask `run` to enter a task with its next batch."""
        self._requested.add(uid)
        self._has_requests.set()

    def finish(self, final: Report) -> None:
        """Add a final report to its task's receipt, if it has one, with the next batch."""
        if self.receipts.finish(final):
            self._has_requests.set()

    async def run(self, done: Callable[[str, OSError | None], None]) -> None:
        while True:
            await wait_for_event(self._has_requests, None)
            uids, failure = set(self._requested), None
            try:
                if others := [uid for uid in uids if uid not in self.receipts]:
                    await asyncio.to_thread(self.add, others)
                await self.store_receipts()
            except OSError as error:
                failure = error
            self._requested -= uids
            for uid in uids:
                done(uid, None if uid in self else failure)

    async def store_receipts(self) -> None:
        """Return once every receipt is on the disk as it is now."""
        async with self._writing_receipts:
            if dropped := [uid for uid in self.receipts.trim() if uid not in self._uids]:
                await asyncio.to_thread(self.add, dropped)
            if write := self.receipts.next_write():
                store = self._receipt_file.replace if write.whole else self._receipt_file.append
                await asyncio.to_thread(store, write.data)
                self.receipts.written(write)

    def add(self, uids: Collection[str]) -> None:
        """Add uids, and block until they are on the disk."""
        with self._writing_uids:
            self._uid_file.append("".join(f"\n{uid}" for uid in uids).encode())
            self._take(uids)
            if len(self._uids) > 2 * KEPT:
                kept = list(self._uids)[-KEPT:]
                self._uid_file.replace("\n".join(kept).encode())
                self._uids = dict.fromkeys(kept)

    def _take(self, uids: Collection[str]) -> None:
        """Order uids by their last entry, so that a long-running task is not trimmed first."""
        known = dict(self._uids)  # The event loop reads the old one meanwhile.
        for uid in uids:
            known.pop(uid, None)
            known[uid] = None
        self._uids = known


class _SyncedFile:
    """Each method blocks until the file's content and name are on the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._name_synced = False

    def read(self) -> bytes:
        try:
            content = self._path.read_bytes()
        except FileNotFoundError:
            return b""
        with suppress(OSError):  # An earlier agent may have been killed before its sync.
            self._sync()
        return content

    def append(self, data: bytes) -> None:
        append(self._path, data)
        self._sync()

    def replace(self, data: bytes) -> None:
        self._name_synced = False
        replace_file(self._path, data, sync=True)

    def _sync(self) -> None:
        with self._path.open("ab") as file:
            os.fsync(file)
        if not self._name_synced:
            sync_directory(self._path.parent)
            self._name_synced = True
