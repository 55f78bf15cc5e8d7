"""The runner's enforcement of leases. It needs nothing from the agent but the lease file."""

import time
from collections.abc import Callable
from functools import partial

from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.loop import Loop, guarded
from covey.agent.drivers.shared.leases import LEASE_POLL, lease_clock, read_lease_file


def read_leases(files: RunnerFiles, boot: str) -> dict[str, float]:
    """Return when each task's lease runs out, by uid. An unreadable file grants nothing."""
    return read_lease_file(files.leases, boot, float) or {}


class LeaseMonitor:
    def __init__(
        self, files: RunnerFiles, loop: Loop, boot: str, on_lapse: Callable[[str, float], None]
    ) -> None:
        """`on_lapse` gets a uid and its expiry, again and again until the task is forgotten."""
        self._files, self._loop, self._boot, self._on_lapse = files, loop, boot, on_lapse
        self._expiries: dict[str, float] = {}
        self._lapsed: set[str] = set()
        self._ticking = False

    def granted(self, uid: str) -> float | None:
        """When the task's lease runs out, if it has a valid one."""
        expires = read_leases(self._files, self._boot).get(uid, 0)
        return expires if lease_clock() < expires else None

    def watch(self, uid: str, expires: float, *, lapsed: bool = False) -> None:
        self._expiries[uid] = expires
        if lapsed:
            self._lapsed.add(uid)
        if not self._ticking:
            self._ticking = True
            self._loop.call_at(time.monotonic(), self._tick)

    def forget(self, uid: str) -> None:
        self._expiries.pop(uid, None)
        self._lapsed.discard(uid)

    def has_lapsed(self, uid: str) -> bool:
        if uid in self._expiries:
            self._refresh()
        return uid in self._lapsed

    def _refresh(self) -> None:
        now = lease_clock()
        live = self._expiries.keys() - self._lapsed
        if any(self._expiries[uid] <= now for uid in live):
            renewed = read_leases(self._files, self._boot)
            for uid in live:
                self._expiries[uid] = max(self._expiries[uid], renewed.get(uid, 0))
                if self._expiries[uid] <= now:
                    self._lapsed.add(uid)

    def _tick(self) -> None:
        self._refresh()
        for uid in list(self._lapsed):
            guarded(partial(self._on_lapse, uid, self._expiries[uid]))
        self._ticking = bool(self._expiries)
        if self._ticking:
            now = lease_clock()
            waits = [when - now for uid, when in self._expiries.items() if uid not in self._lapsed]
            self._loop.call_at(time.monotonic() + min([LEASE_POLL, *waits]), self._tick)
