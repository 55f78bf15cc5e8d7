"""Finding what would keep a container from starting, on one that is created and never started."""

import asyncio
import json
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from ...bus.background import cancel
from ...schemas.errors import CoveyError
from ..driver import Launch
from .engine import Engine, Json, Refused
from .images import Image
from .mounts import mounts_of
from .scratch import Scratch, stat_path
from .spec import program_spec
from .users import USER_FILES, find_user

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MADE_AT_START = ("/proc", "/dev", "/sys", "/sbin/docker-init")
_GO_DIRECTORY, _EXECUTABLE = 1 << 31, 0o111
_REMEMBERED = 256


class Preflight:
    """Tasks that are alike share one trial, and one that has passed is not repeated."""

    def __init__(self, engine: Engine, scratch: Scratch) -> None:
        self._engine, self._scratch = engine, scratch
        self._trials: dict[str, asyncio.Task[None]] = {}

    async def check(self, launch: Launch, image: Image) -> None:
        entrypoint = launch.program.entrypoint
        # Only the first word is checked, and the others may differ from slot to slot.
        program = replace(launch.program, entrypoint=entrypoint and entrypoint[:1])
        spec = program_spec(replace(launch, command=launch.command[:1], program=program))
        spec["Env"] = [f"PATH={launch.env['PATH']}"] if "PATH" in launch.env else []
        mounted = [*_MADE_AT_START, *(mount.target for mount in mounts_of(launch))]
        key = json.dumps([image.id, spec, mounted])
        trial = self._trials.pop(key, None)
        if trial is None or (trial.done() and (trial.cancelled() or trial.exception())):
            trial = asyncio.create_task(self._try(image, spec, mounted))
            trial.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._trials[key] = trial
        if len(self._trials) > _REMEMBERED:
            del self._trials[next(iter(self._trials))]
        await asyncio.shield(trial)

    async def close(self) -> None:
        await cancel(*(trial for trial in self._trials.values() if not trial.done()))

    async def _try(self, image: Image, spec: Json, mounted: Sequence[str]) -> None:
        async with self._scratch.container(image.id, spec) as container:
            made = await self._engine.call("GET", f"/containers/{container}/json")
            files = _Files(self._engine, container, mounted)
            try:
                await find_user(self._engine, container, made["Config"]["User"])
            except CoveyError:
                if not await files.any_mounted(USER_FILES):
                    raise
            with suppress(Refused):  # What the Engine cannot tell is left to the start.
                await _check_program(files, made["Path"], made["Config"])


class _Files:
    """An image's files. Those that a mount will cover are unknown."""

    def __init__(self, engine: Engine, container: str, mounted: Sequence[str]) -> None:
        self._engine, self._container, self._mounted = engine, container, mounted

    async def mode(self, path: str) -> int | None:
        found = await stat_path(self._engine, self._container, path)
        if found and found["linkTarget"]:
            found = await stat_path(self._engine, self._container, found["linkTarget"])
        return found["mode"] if found else None

    async def any_mounted(self, paths: Iterable[str]) -> bool:
        targets = [await self._resolved(target) for target in self._mounted]
        for path in paths:
            steps = await self._steps(path)
            if any(step.is_relative_to(target) for step in steps for target in targets):
                return True
        return False

    async def _resolved(self, path: str) -> PurePosixPath:
        return (await self._steps(path))[-1]

    async def _steps(self, path: str) -> list[PurePosixPath]:
        """Each place on the way to a path, with links followed."""
        steps = [PurePosixPath("/")]
        for name in PurePosixPath(path).parts[1:]:
            steps.append(steps[-1] / name)
            found = await stat_path(self._engine, self._container, str(steps[-1]))
            if found and found["linkTarget"]:
                steps.append(PurePosixPath(found["linkTarget"]))
        return steps


async def _check_program(files: _Files, program: str, config: Json) -> None:
    variables: list[str] = config["Env"] or []
    path = next((each[5:] for each in variables if each.startswith("PATH=")), _DEFAULT_PATH)
    folders = [""] if "/" in program else path.split(":")
    places = [
        posixpath.normpath(posixpath.join("/", config["WorkingDir"], folder, program))
        for folder in folders
    ]
    problem = "No such file or directory"
    for place in places:
        if (mode := await files.mode(place)) is not None:
            if mode & _EXECUTABLE and not mode & _GO_DIRECTORY:
                return
            problem = "Permission denied"
    if not await files.any_mounted(places):
        raise CoveyError(f"cannot run {program}: {problem}")
