"""A task's preflight: fetch its images, and check all that can be checked before it starts."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import structlog

from covey.agent.drivers.base import Driver, DriverUnavailable, Launch, Unstartable
from covey.agent.tasks.lifecycle import ProgramName
from covey.agent.tasks.reports import about

log = structlog.get_logger()

Builds = dict[str, str]

_RETRY = 0.5


class PreflightRequest(NamedTuple):
    programs: Sequence[tuple[ProgramName, Driver, Launch]]
    pins: Builds | None


class TaskPreflight:
    def __init__(self, changed: Callable[[], None]) -> None:
        self.progress = ""
        self.failure: Unstartable | None = None
        self._changed = changed
        self._wanted: PreflightRequest | None = None
        self._running: tuple[PreflightRequest, asyncio.Task[None]] | None = None
        self._passed: tuple[Builds | None, Builds] | None = None
        """The pins that it was run with, and the images that it found."""

    @property
    def has_passed(self) -> bool:
        return self._passed is not None

    def result(self, pins: Builds | None) -> Builds | None:
        """Return the builds that the preflight found, if it has passed for these pins."""
        return self._passed[1] if self._passed and pins in self._passed else None

    def under_way(self, pins: Builds | None) -> bool:
        return self._wanted is not None and self._wanted.pins == pins

    def submit(self, request: PreflightRequest | None) -> None:
        """Set the request. `sync_tasks` then starts it, and cancels any other."""
        self._wanted, self.progress = request, ""

    def sync_tasks(self, group: asyncio.TaskGroup) -> None:
        if self._running and self._running[0] is not self._wanted:
            self._running[1].cancel()
            self._running = None
        if self._wanted and not self._running:
            self._running = self._wanted, group.create_task(self._run(self._wanted))

    async def _run(self, request: PreflightRequest) -> None:
        found: Builds = {}
        failure = None
        for name, driver, launch in request.programs:
            try:
                build = await self._check(name, driver, pinned(launch, request.pins or found))
            except Unstartable as error:
                failure = Unstartable(about(name, str(error)), error.cause)
                break
            if build and launch.program.image:
                found[launch.program.image] = build
        if request is self._wanted:
            self.submit(None)
            self.failure, self._passed = failure, None if failure else (request.pins, found)
            self._changed()

    async def _check(self, name: ProgramName, driver: Driver, launch: Launch) -> str | None:
        while True:
            try:
                return await driver.preflight(launch, partial(self._note, name))
            except DriverUnavailable as error:
                self._note(name, str(error))
            except Unstartable:
                raise
            except Exception as error:  # One odd image must not end the agent.
                log.exception("cannot prepare a task", task=launch.uid)
                raise Unstartable(f"cannot prepare it: {error!r}") from error
            await asyncio.sleep(_RETRY)

    def _note(self, name: ProgramName, progress: str) -> None:
        if self._wanted:
            self.progress = about(name, progress)
            self._changed()


def pinned(launch: Launch, pins: Mapping[str, str] | None) -> Launch:
    return replace(launch, pinned_image=pins.get(launch.program.image or "") if pins else None)
