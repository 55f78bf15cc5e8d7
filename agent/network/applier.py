"""Keeps one back end in line with the table and its attachments."""

import asyncio
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog

from covey.agent.network.base import Attachment, NetworkBackend, NetworkSetup
from covey.agent.network.metrics import APPLY_SECONDS
from covey.agent.network.table import Changed, Table
from covey.common.background import cancel, wait_for_event
from covey.schemas.errors import CoveyError

log = structlog.get_logger()

_FIRST_RETRY, _LONGEST_RETRY = 0.1, 2.0
_REOPEN = 10.0
_CONNECTS_AT_ONCE = 4
"""A batch of starts must leave threads free for a change of the table."""

Setup = NetworkSetup | CoveyError | str | None
"""A task's setup, or its failure, or what delays it, or None while it is being made."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """What the manager decides about a back end."""

    make: Callable[[], Awaitable[NetworkBackend]]
    mark: Path
    wanted: Callable[[], bool]
    """Whether to open it, or keep it, though it has no attachment."""
    can_apply: Callable[[], bool]
    gives_up: Callable[[], bool] = lambda: False
    """Whether a failure removes what it has made, until a later try."""


class Applier:
    """Changes that come during a call are merged into the next. A failure is tried again."""

    def __init__(
        self, policy: Policy, table: Table, announce: Callable[[str | None], None]
    ) -> None:
        """`announce` gets the uid of a task that has news, or None for news of the back end."""
        self.backend: NetworkBackend | None = None
        self.attachments: dict[str, Attachment] = {}
        self.problem: str | None = None
        self.applied = -1
        """The number of the table's last change that has been applied. The stored table's is 0."""
        self._policy, self._table, self._announce = policy, table, announce
        self._changed: Changed | None = None
        self._number = 0
        self._stale, self._reopening = True, False
        self._setups: dict[str, Setup] = {}
        self._in_effect: Container[str] = ()
        """The uids of the attachments that have been applied."""
        self._has_applied = asyncio.Event()
        self._connecting = asyncio.Semaphore(_CONNECTS_AT_ONCE)
        self._watching: asyncio.Task[None] | None = None
        self._wake = asyncio.Event()
        self._wake.set()

    @property
    def needed(self) -> bool:
        return bool(self.attachments) or self._policy.wanted()

    def note(self, changed: Changed, number: int) -> None:
        if (pending := self._changed) is not None:
            pending.config |= changed.config
            pending.peers |= changed.peers
            pending.services |= changed.services
        self._number, self._stale = number, self._stale or bool(changed)
        self.wake()

    def hold(self, attachment: Attachment) -> None:
        self.attachments[attachment.uid], self._stale = attachment, True
        self.wake()

    def release(self, uid: str) -> None:
        del self.attachments[uid]
        self._setups.pop(uid, None)
        self._stale = True
        self.wake()

    def wake(self) -> None:
        self._wake.set()

    def reopen(self) -> None:
        """Have a new back end take over, as after the agent's restart."""
        self._reopening = True
        self.wake()

    def setup_of(self, uid: str) -> Setup:
        if uid not in self._setups:
            self._setups[uid] = None
            self.wake()
        setup = self._setups[uid]
        return setup or self.problem

    async def connect(self, uid: str, container: str, pid: int | None) -> None:
        """Waits until the attachment has been applied, as after an agent's restart."""
        while not (self.backend and uid in self._in_effect):
            await self._has_applied.wait()
        backend, attachment = self.backend, self.attachments[uid]
        async with self._connecting:
            await backend.connect(attachment, container, pid)

    async def run(self) -> None:
        pause = _FIRST_RETRY
        try:
            while True:
                if self.problem:
                    await asyncio.sleep(_REOPEN if self._policy.gives_up() else pause)
                    pause = min(2 * pause, _LONGEST_RETRY)
                else:
                    unmade = any(isinstance(each, str) for each in self._setups.values())
                    await wait_for_event(self._wake, _LONGEST_RETRY if unmade else None)
                    pause = _FIRST_RETRY
                await self.step()
        finally:
            await self._drop()

    async def step(self, *, only_open: bool = False) -> None:
        """One round. It never raises, and leaves a failure in `problem`."""
        before, problem = (self.problem, self.applied, self.backend), None
        try:
            await self._round(only_open=only_open)
        except Exception as error:
            problem, self._changed, self._stale = _describe(error), None, True
            if problem != self.problem and not isinstance(error, CoveyError):
                log.exception("the network's back end has failed")
            if self.backend and self._policy.gives_up():
                with suppress(Exception):
                    await self._leave(self.backend)
                await self._drop()
        self.problem = problem
        if before != (problem, self.applied, self.backend):
            self._announce(None)

    async def _round(self, *, only_open: bool) -> None:
        if self._reopening:
            self._reopening = False
            await self._drop()
        if not self.backend and (self.needed or self._policy.mark.exists()):
            await self._open()
        if only_open or not (backend := self.backend):
            return
        if not self.needed:
            await self._leave(backend)
            return
        if not self._policy.can_apply():
            self.applied = self._number
            return
        number, attachments = self._number, dict(self.attachments)
        if self._stale:
            changed, self._changed, self._stale = self._changed, Changed(), False
            with APPLY_SECONDS.time():
                await backend.apply(self._table, attachments, changed)
            self._in_effect = attachments
            self._has_applied.set()
            self._has_applied.clear()
        if (self.applied, self.problem) != (number, None):
            self.applied, self.problem = number, None
            self._announce(None)
        await self._prepare(backend, attachments)

    async def _prepare(self, backend: NetworkBackend, applied: dict[str, Attachment]) -> None:
        for uid, before in list(self._setups.items()):
            if uid in applied and isinstance(before, str | None):
                try:
                    setup = await backend.prepare(applied[uid])
                except CoveyError as error:
                    setup = error
                except Exception as error:  # Such as an Engine that does not answer.
                    setup = _describe(error)
                if uid in self._setups and setup != before:
                    self._setups[uid] = setup
                    self._announce(uid)

    async def _open(self) -> None:
        backend = await self._policy.make()
        await backend.open(lambda: self._announce(None))
        with suppress(OSError):  # An agent must start on a full disk.
            self._policy.mark.touch()
        self.backend, self._changed, self._stale = backend, None, True
        self._watching = asyncio.create_task(self._watch(backend))

    async def _watch(self, backend: NetworkBackend) -> None:
        while True:
            try:
                await backend.run()
            except Exception:
                log.exception("the network's back end has failed")
            await asyncio.sleep(_LONGEST_RETRY)

    async def _leave(self, backend: NetworkBackend) -> None:
        await self._drop()
        await backend.leave()
        self._policy.mark.unlink(missing_ok=True)

    async def _drop(self) -> None:
        watching, self._watching, self.backend = self._watching, None, None
        self._in_effect = ()
        if watching:
            await cancel(watching)


def _describe(error: Exception) -> str:
    return str(error) or repr(error)
