"""Stops containers at their deadlines. The agent and the watchdog both run this."""

import asyncio
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL
from typing import NamedTuple

from covey.agent.drivers.docker.engine.api import EngineApi, EngineError, Json, Refused, Unreachable
from covey.agent.drivers.docker.fence.shell import relay, relay_command
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.leases import (
    LEASE_POLL,
    claim_stop_signal,
    lease_clock,
    read_lease_file,
)

_RETRY = 0.25


class Deadline(NamedTuple):
    """When a container must stop, and how. Times are on the lease clock."""

    container: str
    signal: str
    grace: float
    expires: float = math.inf
    stop_at: float = math.inf

    @property
    def due(self) -> float:
        return min(self.expires, self.stop_at)

    @property
    def why(self) -> str:
        return "fenced" if self.expires <= self.stop_at else "stopped"


class Signalled(NamedTuple):
    why: str
    at: float


def read_deadlines(files: DockerFiles, boot: str) -> dict[str, Deadline] | None:
    return read_lease_file(files.deadlines, boot, lambda fields: Deadline(*fields))


def signalled(files: DockerFiles, uid: str) -> Signalled | None:
    """Return why and when the container was sent its stop signal, if it was."""
    try:
        why, at = str((files.signalled / uid).readlink()).split()
        return Signalled(why, float(at))
    except (OSError, ValueError):
        return None


def exit_behind_shell(files: DockerFiles, uid: str) -> int | None:
    """Return the stopped program's exit code, if the container's is only that of its shell."""
    try:
        return int(str(files.exit_note(uid).readlink()))
    except (OSError, ValueError):
        return None


def processes_of(container: str) -> list[int]:
    """Return the container's pids that are visible here. Its cgroup is named after its id."""
    pids: list[int] = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if re.search(rf"[/-]{re.escape(container)}\b", (path / "cgroup").read_text()):
                pids.append(int(path.name))
    return pids


class Enforcer:
    """Ends each container whose time has come. Any number of these may work side by side."""

    def __init__(self, files: DockerFiles, engine: EngineApi) -> None:
        self._files, self._engine = files, engine
        self._deadlines: Mapping[str, Deadline] = {}
        self._endings: dict[str, asyncio.Task[None]] = {}
        self.without_grace = False

    def enforce(self, deadlines: Mapping[str, Deadline]) -> list[str]:
        """Start what is due, and return those uids. A later deadline no longer saves them."""
        for uid in self._endings.keys() - deadlines.keys():
            self._endings.pop(uid).cancel()
        self._deadlines, now = deadlines, lease_clock()
        due = [uid for uid in deadlines if deadlines[uid].due <= now and uid not in self._endings]
        for uid in due:
            self._endings[uid] = asyncio.create_task(self._end_or_kill(uid, deadlines[uid]))
        return due

    def enforce_file(self, boot: str) -> None:
        """Enforce what the agent has written. If that cannot be read, its last deadlines hold."""
        stored = read_deadlines(self._files, boot)
        self.enforce(self._deadlines if stored is None else stored)

    @property
    def finished(self) -> bool:
        return all(uid in self._endings and self._endings[uid].done() for uid in self._deadlines)

    async def _end_or_kill(self, uid: str, deadline: Deadline) -> None:
        """Stop the container through the Engine, or else by killing its processes.

        Its replacement may start once the lease and the grace are over, even with no Engine.
        """

        def kill() -> None:
            if pids := processes_of(deadline.container):
                self._claim_signal(uid, deadline)
            for pid in pids:
                with suppress(OSError):
                    os.kill(pid, SIGKILL)

        left = deadline.expires + deadline.grace - lease_clock()
        timer = asyncio.get_running_loop().call_later(left, kill) if left < math.inf else None
        try:
            await self._end(uid, deadline)
        finally:
            if timer:
                timer.cancel()

    async def _end(self, uid: str, deadline: Deadline) -> None:
        path = f"/containers/{deadline.container}"
        while True:
            with suppress(EngineError):
                found = await self._engine.find(f"{path}/json")
                if found and found["State"]["Status"] == "created":
                    # Its start may be on its way, from an agent that has since been frozen.
                    self._claim_signal(uid, deadline)
                    await self._engine.discard(deadline.container)
                if not (found and found["State"]["Running"]):
                    return
                await self._end_running(uid, deadline, found)
                return
            await asyncio.sleep(_RETRY)

    async def _end_running(self, uid: str, deadline: Deadline, container: Json) -> None:
        path, relaying = f"/containers/{deadline.container}", None
        if self._claim_signal(uid, deadline):
            if command := relay_command(container, deadline.signal):
                # The relay lasts as long as the programs do, and must not hold up the SIGKILL.
                relaying = asyncio.create_task(self._relay(uid, deadline, command))
            else:
                await self._signal(uid, deadline)
        try:
            # A late signal still gets its whole grace, but never beyond that of a lease.
            sent = signalled(self._files, uid)
            began = min(sent.at if sent else deadline.due, deadline.expires)
            await self._wait(path, began + deadline.grace)
            await self._engine.request("POST", f"{path}/kill", signal="SIGKILL")
        finally:
            if relaying:
                relaying.cancel()

    async def _relay(self, uid: str, deadline: Deadline, command: list[str]) -> None:
        def exited(code: int) -> None:
            with suppress(OSError):
                self._files.exit_note(uid).symlink_to(str(code))

        try:
            if not await relay(self._engine, deadline.container, command, exited):
                await self._signal(uid, deadline)
        except Unreachable:
            self._release_signal(uid)

    async def _signal(self, uid: str, deadline: Deadline) -> None:
        try:
            path = f"/containers/{deadline.container}/kill"
            await self._engine.request("POST", path, signal=deadline.signal)
        except Unreachable:
            self._release_signal(uid)
            raise
        except Refused:
            pass  # It has just ended, or the Engine lacks that signal and SIGKILL will follow.

    def _release_signal(self, uid: str) -> None:
        with suppress(OSError):
            (self._files.signalled / uid).unlink()

    def _claim_signal(self, uid: str, deadline: Deadline) -> bool:
        return claim_stop_signal(self._files.signalled / uid, f"{deadline.why} {lease_clock()}")

    async def _wait(self, path: str, until: float) -> None:
        exited = asyncio.create_task(self._engine.call("POST", f"{path}/wait"))
        try:
            while not self.without_grace and (left := until - lease_clock()) > 0:
                if (await asyncio.wait([exited], timeout=min(left, LEASE_POLL)))[0]:
                    exited.result()
                    return
        finally:
            exited.cancel()
