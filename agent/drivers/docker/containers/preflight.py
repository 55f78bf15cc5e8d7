"""Finds what would keep a container from starting, on helper containers that run nothing."""

import asyncio
import json
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from covey.agent.drivers.base import DEFAULT_PATH, Launch
from covey.agent.drivers.docker.containers.helpers import HelperContainers
from covey.agent.drivers.docker.containers.spec import program_spec
from covey.agent.drivers.docker.containers.trial import trial_spec, try_options
from covey.agent.drivers.docker.engine.api import Json, Refused
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.images.files import USER_FILES, ImageFiles
from covey.agent.drivers.docker.images.pull import Image
from covey.agent.drivers.docker.volumes.mounts import inside, mounts_of
from covey.common.background import cancel
from covey.schemas.errors import CoveyError

_MADE_AT_START = ("/proc", "/dev", "/sys", "/sbin/docker-init")
_GO_DIRECTORY, _EXECUTABLE = 1 << 31, 0o111
_CACHE_SIZE = 256


class ContainerPreflight:
    """Tasks that are alike share one check, and a check that has passed is not repeated."""

    def __init__(self, engine: Engine, helpers: HelperContainers) -> None:
        self._engine, self._helpers = engine, helpers
        self._results: dict[str, asyncio.Task[None]] = {}

    async def check(self, launch: Launch, image: Image) -> None:
        entrypoint = launch.program.entrypoint
        # Only the first word is checked, and the others may differ from slot to slot.
        program = replace(launch.program, entrypoint=entrypoint and entrypoint[:1])
        spec = program_spec(replace(launch, command=launch.command[:1], program=program))
        spec["Env"] = [f"PATH={launch.env['PATH']}"] if "PATH" in launch.env else []
        mounted = [*_MADE_AT_START, *(mount.target for mount in mounts_of(launch))]
        volumes = [inside(use.path) for use in launch.program.volumes if use.name]
        trial = trial_spec(launch, (await self._engine.setup()).log_driver)
        key = json.dumps([image.id, spec, mounted, volumes, launch.check_programs, trial])
        checking = self._results.pop(key, None)
        if checking is None or (checking.done() and (checking.cancelled() or checking.exception())):
            checking = asyncio.create_task(
                self._check_once(image, spec, mounted, volumes, launch.check_programs, trial)
            )
            checking.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._results[key] = checking
        if len(self._results) > _CACHE_SIZE:
            del self._results[next(iter(self._results))]
        await asyncio.shield(checking)

    async def close(self) -> None:
        await cancel(*(checking for checking in self._results.values() if not checking.done()))

    async def _check_once(
        self,
        image: Image,
        spec: Json,
        mounted: Sequence[str],
        volumes: Sequence[str],
        checks: Sequence[str],
        trial: Json | None,
    ) -> None:
        async with self._helpers.container(image.id, spec) as container:
            made = await self._engine.call("GET", f"/containers/{container}/json")
            files = ImageFiles(self._engine, container)
            try:
                await files.find_user(made["Config"]["User"])
            except CoveyError:
                if not await _any_mounted(files, USER_FILES, mounted):
                    raise
            with suppress(Refused):  # What the Engine cannot tell is left to the start.
                for program in filter(None, (made["Path"], *checks)):
                    await _check_program(files, program, made["Config"], mounted)
                for path in volumes:
                    await _check_mount_point(files, path, mounted)
        if trial:
            await try_options(self._engine, self._helpers, image.id, trial)


async def _check_mount_point(files: ImageFiles, path: str, mounted: Sequence[str]) -> None:
    mode = await files.mode(path)
    hidden = any(PurePosixPath(each) in PurePosixPath(path).parents for each in mounted)
    if mode is not None and not (mode & _GO_DIRECTORY or hidden):
        raise CoveyError(f"a volume cannot be mounted at {path}, which is a file in the image")


async def _any_mounted(files: ImageFiles, paths: Iterable[str], mounted: Sequence[str]) -> bool:
    """Whether a mount may supply one of the paths that the image lacks."""
    targets = [await files.resolve(target) for target in mounted]
    steps = [step for path in paths for step in await files.steps(path)]
    return any(step.is_relative_to(target) for step in steps for target in targets)


async def _check_program(
    files: ImageFiles, program: str, config: Json, mounted: Sequence[str]
) -> None:
    variables: list[str] = config["Env"] or []
    path = next((each[5:] for each in variables if each.startswith("PATH=")), DEFAULT_PATH)
    folders = [""] if "/" in program else path.split(":")
    if any(".." in each.split("/") for each in (program, *folders)):
        return  # Where `..` leads depends on the links before it.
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
    if not await _any_mounted(files, places, mounted):
        raise CoveyError(f"cannot run {program}: {problem}")
