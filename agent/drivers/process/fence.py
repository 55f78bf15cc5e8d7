"""The agent's enforcement of process tasks' leases. It never waits for the runner."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from covey.agent.drivers.base import End, Observation
from covey.agent.drivers.process.convert import observation
from covey.agent.drivers.process.runner.children.terminator import Terminator, Tree, tree_of
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.leases import read_leases
from covey.agent.drivers.process.runner.loop import Callback
from covey.agent.drivers.process.runner.state import ProcessRun, load_run
from covey.agent.drivers.shared.leases import LEASE_POLL, lease_clock, write_lease_file
from covey.agent.drivers.shared.system import live_pid, process_table
from covey.common.background import wait_for_event

log = structlog.get_logger()

_RUNNER_REPORT_TIME = 1.0
"""How long the runner has to report an end. Its report is better, since it has the exit code."""


class ProcessFence:
    def __init__(self, files: RunnerFiles, changed: Callable[[str], None]) -> None:
        self._files, self._changed = files, changed
        self._boot = process_table().boot()
        self._expiries = read_leases(files, self._boot)
        self._terminator = Terminator(self._call_at, files, partial(live_pid, files.pid))
        self._timer: tuple[float, Callback] | None = None
        self._wake, self._emptied = asyncio.Event(), asyncio.Event()
        self._lapsed: dict[str, ProcessRun] = {}
        self._ending: dict[str, Tree] = {}
        self._report_due: dict[str, float] = {}
        self._gone: set[str] = set()

    def valid(self, uid: str) -> bool:
        return uid not in self._lapsed and lease_clock() < self._expiries.get(uid, 0)

    def observe(self, run: ProcessRun) -> Observation:
        """Return the runner's report, corrected by what the agent has seen for itself."""
        seen = observation(run)
        if run.uid in self._lapsed:
            return replace(seen, end=seen.end or End.FENCED, gone=run.uid in self._gone)
        return seen

    def renew(self, expiries: Mapping[str, float]) -> None:
        expired = self._note_lapses()
        renewed = self._expiries | {
            uid: max(expires, self._expiries.get(uid, 0))
            for uid, expires in expiries.items()
            if uid not in expired
        }
        try:
            write_lease_file(self._files.leases, self._boot, renewed)
        except OSError as error:
            log.error("cannot renew the leases of fence tasks", error=str(error))
            return
        self._expiries = renewed
        self._wake.set()

    def follow(self, run: ProcessRun) -> None:
        """Take a state that the runner has reported."""
        if run.gone:
            self.forget(run.uid)
        elif run.expires is not None and (run.lapsed or run.uid not in self._expiries):
            self._expiries[run.uid] = run.expires
            self._wake.set()

    def forget(self, uid: str) -> None:
        for known in (self._expiries, self._lapsed, self._ending, self._report_due):
            known.pop(uid, None)
        self._gone.discard(uid)

    async def run(self) -> None:
        while True:
            await wait_for_event(self._wake, self._enforce())

    async def end_all(self) -> None:
        """Give up every lease, and wait for the tasks to end. `run` must be going."""
        now = lease_clock()
        self._expiries = {uid: min(expires, now) for uid, expires in self._expiries.items()}
        self._enforce()
        while self._ending:
            await wait_for_event(self._emptied, LEASE_POLL)

    def _call_at(self, when: float, callback: Callback) -> None:
        """Set the terminator's timer. Only its latest one counts."""
        self._timer = when, callback

    def _enforce(self) -> float | None:
        """Do what is due, and return how long the next step can wait."""
        self._note_lapses()
        for uid, run in list(self._lapsed.items()):
            if uid not in self._report_due:
                self._end(run)
            elif uid not in self._gone and time.monotonic() > self._report_due[uid]:
                self._gone.add(uid)
                self._changed(uid)
        if self._timer and self._timer[0] <= time.monotonic():
            callback, self._timer = self._timer[1], None
            callback()
        if not (self._expiries or self._timer):
            return None
        now, timer_at = lease_clock(), self._timer[0] if self._timer else math.inf
        waits = [expires - now for expires in self._expiries.values() if expires > now]
        return min(LEASE_POLL, timer_at - time.monotonic(), *waits)

    def _note_lapses(self) -> set[str]:
        """Notice leases that have run out, and return the tasks whose leases cannot be renewed."""
        now = lease_clock()
        expired = {uid for uid, expires in self._expiries.items() if expires <= now}
        for uid in expired - self._lapsed.keys():
            try:
                run = load_run(self._files, uid)
            except OSError:
                continue  # It is tried again in a moment.
            if run and not run.gone:
                log.warning("a task's lease has run out; stopping it", task=uid)
                self._lapsed[uid] = run
                self._wake.set()
                self._changed(uid)
            else:
                # The runner records a task and then looks at its lease. So one with no record
                # by now cannot start under the old lease, and may wait for a new one.
                self.forget(uid)
        return expired & self._expiries.keys()

    def _end(self, run: ProcessRun) -> None:
        uid = run.uid
        if uid not in self._ending:
            self._ending[uid] = tree = tree_of(run)
            self._terminator.stop(tree, run, partial(self._on_empty, run), unreaped=False)
        self._terminator.shorten(self._ending[uid], self._expiries[uid] + run.grace - lease_clock())

    def _on_empty(self, run: ProcessRun) -> None:
        if self._ending.pop(run.uid, None) is None:
            return
        self._emptied.set()
        if run.pid:
            self._report_due[run.uid] = time.monotonic() + _RUNNER_REPORT_TIME
        else:  # The runner was caught in the middle of starting it, and may yet go on.
            with suppress(OSError):
                self._lapsed[run.uid] = load_run(self._files, run.uid) or run
