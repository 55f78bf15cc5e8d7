"""The uids of the tasks that this node may have started, or has freed. It starts none again."""

import asyncio
import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.files import append
from covey.common.background import wait_for_event
from covey.common.files import replace_file, sync_directory

KEPT = 20_000


class Ledger:
    """It is synced before a task starts, so it is accurate after a power cut.

    It is one file for all tasks, so that a batch of starts waits for a single sync.
    """

    def __init__(self, directory: Path) -> None:
        self._file = directory / "freed"
        self._uids: dict[str, None] = {}
        self._writing = threading.Lock()
        self._name_synced = False
        self._requested: set[str] = set()
        self._has_requests = asyncio.Event()

    def load(self) -> None:
        with suppress(FileNotFoundError):
            self._take(self._file.read_text(errors="replace").split())
            with suppress(OSError):  # An earlier agent may have been killed before its sync.
                self._sync()

    def __contains__(self, uid: str) -> bool:
        return uid in self._uids

    def request(self, uid: str) -> None:
        """Ask `run` to add a uid with its next batch."""
        self._requested.add(uid)
        self._has_requests.set()

    async def run(self, done: Callable[[str, OSError | None], None]) -> None:
        while True:
            await wait_for_event(self._has_requests, None)
            uids, failure = set(self._requested), None
            try:
                if uids:
                    await asyncio.to_thread(self.add, uids)
            except OSError as error:
                failure = error
            self._requested -= uids
            for uid in uids:
                done(uid, failure)

    def add(self, uids: Collection[str]) -> None:
        """Add uids, and block until they are on the disk."""
        with self._writing:
            append(self._file, "".join(f"\n{uid}" for uid in uids).encode())
            self._sync()
            self._take(uids)
            if len(self._uids) > 2 * KEPT:
                self._trim()

    def _take(self, uids: Collection[str]) -> None:
        """Order uids by their last entry, so that a long-running task is not trimmed first."""
        known = dict(self._uids)  # The event loop reads the old one meanwhile.
        for uid in uids:
            known.pop(uid, None)
            known[uid] = None
        self._uids = known

    def _trim(self) -> None:
        kept, self._name_synced = list(self._uids)[-KEPT:], False
        replace_file(self._file, "\n".join(kept).encode(), sync=True)
        self._uids = dict.fromkeys(kept)

    def _sync(self) -> None:
        with self._file.open("ab") as file:
            os.fsync(file)
        if not self._name_synced:
            sync_directory(self._file.parent)
            self._name_synced = True
