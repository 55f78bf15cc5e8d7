"""Runs users' commands and health checks inside a running container."""

import asyncio
import os
import secrets
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import psutil

from covey.agent.drivers.base import DriverUnavailable, Output, Size
from covey.agent.drivers.docker.engine.api import EngineError, Json, Refused, Unreachable
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.streams import END_OF_INPUT, EngineStreams, unguessable_keys
from covey.agent.drivers.shared.commands import KILLED, describe_failure, last_line
from covey.schemas.errors import CoveyError

_SIZED_FROM = "1.42"
"""The first API in which a command can start with its terminal's size."""
_WAITING = b"."
_AFTER_RESIZE = 'command -v "$0" >/dev/null || exit; printf .; read -r _; exec "$0" "$@"'
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_OUTPUT_KEPT = 2048
_KILL_ROUNDS = 5
_KILL_MARKED = """for p in /proc/[0-9]*; do
  case "$(cat "$p/environ" 2>/dev/null)" in *"$0"*) kill -9 "${p#/proc/}";; esac
done"""


class _NotStarted(CoveyError):
    pass


class ContainerExec(EngineStreams):
    """A command in a container. It implements `Attached`."""

    def __init__(
        self, engine: Engine, container: str, terminal: Size | None, env: Sequence[str] = ()
    ) -> None:
        super().__init__(engine, terminal)
        self._container = container
        self._mark = f"COVEY_EXEC={secrets.token_hex(8)}"
        self._env = [*env, self._mark]
        self._code: int | None = None

    async def start(self, command: Sequence[str]) -> None:
        try:
            with _as_driver_errors():
                if not (self._terminal and await self._start_once_sized(command)):
                    await self._start(command)
        except BaseException:
            await self.close()
            raise

    async def _start_once_sized(self, command: Sequence[str]) -> bool:
        """On an older Engine, a shell holds the command back until its terminal has a size.

        False if there is no need, or the image lacks the shell or the command.
        """
        if await self._engine.version() >= _SIZED_FROM:
            return False
        with suppress(_NotStarted):
            await self._start(["/bin/sh", "-c", _AFTER_RESIZE, *command])
            if await self._connection.read() == _WAITING:
                await self.write(END_OF_INPUT)  # A terminal does not echo it.
                return True
        await self._open.aclose()
        return False

    async def _start(self, command: Sequence[str]) -> None:
        terminal = {"Tty": bool(self._terminal), "ConsoleSize": self._terminal}
        streams = {"AttachStdin": True, "AttachStdout": True, "AttachStderr": True}
        spec: Json = {"Cmd": list(command), "Env": self._env, **streams, **terminal}
        spec["DetachKeys"] = unguessable_keys()
        made = await self._engine.call("POST", f"/containers/{self._container}/exec", spec)
        self._path = f"/exec/{made['Id']}"
        upgrade = self._engine.upgrade(f"{self._path}/start", terminal)
        await self._connect(upgrade)
        if self._terminal:
            await self.resize(self._terminal)
        if not (await self._state(started=True)).get("Pid"):
            # The Engine sends its error as if it were the command's output.
            error = await self._output()
            why = last_line(error.data.decode(errors="replace")) if error else "the task has ended"
            why = why.removesuffix(": unknown").rpartition('": ')[2]
            raise _NotStarted(f"cannot run {command[0]}: {why}")

    async def read(self) -> Output | int:
        with _as_driver_errors():
            if self._code is None and (output := await self._output()):
                return output
            code = (await self._state())["ExitCode"] if self._code is None else self._code
        self._code = code
        return code

    async def close(self) -> None:
        """Kill the command. The Engine has no call for that, and disconnecting does not do it."""
        try:
            with suppress(EngineError):
                if self._path and self._code is None:
                    await self._kill()
        finally:
            self._code = KILLED if self._code is None else self._code
            await self._open.aclose()

    async def _kill(self) -> None:
        state = await self._state(started=True, timeout=2)
        if state["ExitCode"] is not None:
            return
        pid = state.get("Pid", 0)
        if not await asyncio.to_thread(_kill_from_outside, pid, self._container):
            spec = {"Cmd": ["sh", "-c", _KILL_MARKED, self._mark], "AttachStdout": True}
            made = await self._engine.call("POST", f"/containers/{self._container}/exec", spec)
            await self._engine.request("POST", f"/exec/{made['Id']}/start", {})

    async def _state(self, *, started: bool = False, timeout: float = float("inf")) -> Json:
        """Wait for the command's end, or only for its start."""
        pause = _FIRST_PAUSE
        while True:
            state = await self._engine.find(f"{self._path}/json") or {"ExitCode": KILLED}
            if state["ExitCode"] is not None or (started and state["Pid"]) or timeout <= 0:
                return state
            await asyncio.sleep(pause)
            timeout, pause = timeout - pause, min(2 * pause, _LONGEST_PAUSE)


async def run_check(
    execution: ContainerExec, command: Sequence[str], timeout: timedelta
) -> str | None:
    """Return how the command failed, if it did. The timeout runs only once it has started."""
    output = b""
    try:
        await execution.start(command)
        await execution.end_input()
        async with asyncio.timeout(timeout.total_seconds()):
            while isinstance(result := await execution.read(), Output):
                output = (output + result.data)[-_OUTPUT_KEPT:]
    except TimeoutError:
        return f"timed out after {timeout.total_seconds():g}s"
    except DriverUnavailable:
        raise
    except CoveyError as error:
        if "is paused" in str(error):  # Briefly, while another container is started.
            raise DriverUnavailable(str(error)) from error
        return str(error)
    finally:
        await execution.close()
    return describe_failure(result, output.decode(errors="replace")) if result else None


@contextmanager
def _as_driver_errors() -> Generator[None]:
    try:
        yield
    except Unreachable as error:
        raise DriverUnavailable(str(error)) from error
    except Refused as refusal:
        raise CoveyError(str(refusal)) from refusal


def _kill_from_outside(pid: int, container: str) -> bool:
    """Kill a command's session and descendants. False if the agent cannot see or signal them."""
    try:
        # The pid is the Engine's, and means another process in another PID namespace.
        if container not in Path(f"/proc/{pid}/cgroup").read_text():
            return False
        victims = {psutil.Process(pid), *psutil.Process(pid).children(recursive=True)}
        for _ in range(_KILL_ROUNDS):
            for process in victims:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            if not (victims := set(_session(pid))):
                break
    except (OSError, psutil.Error):
        return False
    return True


def _session(leader: int) -> Generator[psutil.Process]:
    for pid in psutil.pids():
        with suppress(OSError, psutil.NoSuchProcess):
            if os.getsid(pid) == leader:
                yield psutil.Process(pid)
