"""Finds images, and pulls each once however many tasks wait for it."""

import asyncio
import base64
import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self
from weakref import WeakValueDictionary

from covey.agent.drivers.base import Launch, Unstartable
from covey.agent.drivers.docker.engine.api import Json, Refused
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.docker.images.access import ImageAccess
from covey.agent.drivers.docker.images.references import (
    build_of,
    digests,
    is_id,
    repository,
    with_tag,
)
from covey.agent.tasks.records import TaskRecords
from covey.schemas.objects.task import Cause

_PROGRESS_EVERY = 1.0
_STALL_TIMEOUT = 600.0
_MIB = 1024 * 1024
_DENIED = re.compile("denied|unauthori[sz]ed|forbidden|credentials|authentication", re.IGNORECASE)

OnProgress = Callable[[str], None]


class PullFailed(Unstartable):
    def __init__(self, reason: str) -> None:
        super().__init__(reason, Cause.PULL)


@dataclass
class _Pull:
    task: asyncio.Task[None] | None = None
    listeners: list[OnProgress] = field(default_factory=list[OnProgress])


@dataclass(frozen=True, slots=True)
class Image:
    build: str
    """Its `NAME@sha256:...`, or else its id."""
    id: str
    tags: tuple[str, ...]
    entrypoint: tuple[str, ...]
    command: tuple[str, ...]
    user: str
    volumes: tuple[str, ...]
    stop_signal: str
    env: tuple[str, ...] = ()
    health_command: tuple[str, ...] = ()
    """What its HEALTHCHECK runs."""

    @classmethod
    def of(cls, name: str, found: Json) -> Self:
        config: Json = found.get("Config") or {}
        return cls(
            build=build_of(name, found),
            id=found["Id"],
            tags=tuple(found.get("RepoTags") or ()),
            entrypoint=tuple(config.get("Entrypoint") or ()),
            command=tuple(config.get("Cmd") or ()),
            user=config.get("User") or "",
            volumes=tuple(config.get("Volumes") or ()),
            stop_signal=config.get("StopSignal") or "SIGTERM",
            env=tuple(config.get("Env") or ()),
            health_command=_health_command(config),
        )


def _health_command(config: Json) -> tuple[str, ...]:
    check: Json = config.get("Healthcheck") or {}
    kind, *words = check.get("Test") or ["NONE"]
    shell = (config.get("Shell") or ("/bin/sh", "-c")) if kind == "CMD-SHELL" else ()
    return (*shell, *words)


class Images:
    def __init__(self, engine: Engine, files: DockerFiles) -> None:
        self._engine, self._files = engine, files
        self._access = ImageAccess(files.image_access)
        self._pulls = WeakValueDictionary[tuple[str, bytes | None], _Pull]()
        self._lookups: dict[str, asyncio.Task[Json | None]] = {}

    async def get(self, launch: Launch, progress: OnProgress) -> Image:
        """Return the build to run, once the node has it and the task's namespace may use it."""
        try:
            await self.record_earlier_uses()
            name, found = await self._obtain(launch, progress)
        except Refused as refusal:
            raise _failed(launch.program.image or "", launch.registry_login, refusal) from None
        if not self._access.allows(launch.namespace, found):
            await self._prove_access(launch, name, found)
        self._access.grant(launch.namespace, found)
        return Image.of(name, found)

    async def record_earlier_uses(self) -> None:
        """Once, learn from the stored tasks which images came with a login, and who runs them."""
        if self._files.access_noted.exists():
            return
        for record in TaskRecords(self._files.agent_directory).load():
            config = record.config if record.launched else None
            for program in config.template.programs.values() if config else ():
                if config and program.image and (found := await self._find(program.image)):
                    self._access.grant(config.assignment.namespace, found)
                    if program.pull_secret:
                        self._access.restrict(repository(program.image))
        self._files.access_noted.touch()

    async def _find(self, image: str) -> Json | None:
        """The tasks of a batch ask in one turn of the event loop, and share one request."""

        async def look_up() -> Json | None:
            del self._lookups[image]  # Whoever asks from now on must get a later answer.
            return await self._engine.find(f"/images/{image}/json")

        if image not in self._lookups:
            self._lookups[image] = lookup = asyncio.create_task(look_up())
            lookup.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._lookups[image])

    async def _obtain(self, launch: Launch, progress: OnProgress) -> tuple[str, Json]:
        image, pin = launch.program.image or "", launch.pinned_image
        if pin and (found := await self._find(pin)):
            return pin, found
        if pin and "@" in pin:
            try:
                return pin, await self._fetch(launch, pin, progress)
            except (PullFailed, Refused) as error:
                found = await self._find(image)
                if not (found and _has_no_registry(launch, found, error)):
                    raise
                return image, found
        found = None if launch.program.pull == "always" else await self._find(image)
        return image, found or await self._fetch(launch, image, progress)

    async def _fetch(self, launch: Launch, image: str, progress: OnProgress) -> Json:
        if launch.program.pull == "never":
            raise PullFailed(f"the node does not have the image {image}, and `pull` is never")
        if login := launch.registry_login:
            self._access.restrict(repository(image))  # Before the pull begins.
        progress(f"pulling {image}")
        await self._join_pull(image, login, progress)
        found = await self._engine.call("GET", f"/images/{image}/json")
        if login:
            self._access.restrict(found["Id"])  # A later build can take its name.
        if "@" not in image:  # A digest may have come from the Engine's cache, with no login.
            self._access.grant(launch.namespace, found)
        return found

    async def _prove_access(self, launch: Launch, name: str, found: Json) -> None:
        """Ask the registry whether it would give the image to this task."""
        origin = next(iter(digests(found)), "") if is_id(name, found) else build_of(name, found)
        login, answer = launch.registry_login, "name it by its registry"
        if "@" in origin:
            route, headers = f"/distribution/{origin}/json", _auth_header(name, login)
            try:
                async with self._engine.stream("GET", route, None, headers):
                    return
            except Refused as refusal:
                answer = f"the registry said: {refusal}"
        raise PullFailed(
            f"cannot use {launch.program.image}: the node got it with a login, so the namespace "
            f"{launch.namespace} needs one of its own, as pullSecret; {answer}"
        )

    async def _join_pull(self, image: str, login: bytes | None, progress: OnProgress) -> None:
        pull = self._pulls.setdefault((image, login), _Pull())
        if pull.task is None or pull.task.done():
            pull.task = asyncio.create_task(self._pull(image, login, pull.listeners))
        task = pull.task
        pull.listeners.append(progress)
        try:
            await asyncio.shield(task)
        finally:
            pull.listeners.remove(progress)
            if not pull.listeners and task is pull.task:
                task.cancel()
                pull.task = None

    async def _pull(self, image: str, login: bytes | None, listeners: list[OnProgress]) -> None:
        headers = _auth_header(image, login)
        layers: dict[str, tuple[int, int]] = {}
        reported_at = 0.0
        request = self._engine.stream(
            "POST", "/images/create", None, headers, fromImage=with_tag(image)
        )
        try:
            async with asyncio.timeout(_STALL_TIMEOUT) as timeout, request as response:
                while message := await response.message():
                    timeout.reschedule(asyncio.get_running_loop().time() + _STALL_TIMEOUT)
                    if error := message.get("errorDetail", {}).get("message", message.get("error")):
                        raise _failed(image, login, error)
                    layers = after_progress(layers, message)
                    if layers and time.monotonic() > reported_at + _PROGRESS_EVERY:
                        reported_at = time.monotonic()
                        for listener in list(listeners):
                            listener(describe_progress(image, layers))
        except TimeoutError:
            stalled = f"no progress for {_STALL_TIMEOUT:g}s"
            raise PullFailed(f"cannot pull {image}: {stalled}") from None


def _has_no_registry(launch: Launch, found: Json, error: Exception) -> bool:
    """Whether the image was built or loaded on each node, so that a pin cannot be pulled.

    Newer Engines give even such an image a digest, which Docker Hub then denies.
    """
    denied = not launch.registry_login and bool(_DENIED.search(str(error)))
    policy = launch.program.pull
    return policy == "never" or (policy == "if-missing" and (denied or not digests(found)))


def _failed(image: str, login: bytes | None, answer: object) -> PullFailed:
    message = f"cannot pull {image}: {answer}"
    if not login and _DENIED.search(str(answer)):
        message += "; if it is private, give a pullSecret, since Covey does not use `docker login`"
    return PullFailed(message)


def _auth_header(image: str, login: bytes | None) -> dict[str, str]:
    if not login:
        return {}
    user, colon, password = login.decode(errors="replace").rstrip("\r\n").partition(":")
    if not colon:
        raise PullFailed(f"cannot pull {image}: its pullSecret must hold USER:PASSWORD")
    credentials = json.dumps({"username": user, "password": password})
    return {"X-Registry-Auth": base64.urlsafe_b64encode(credentials.encode()).decode()}


def after_progress(layers: dict[str, tuple[int, int]], message: Json) -> dict[str, tuple[int, int]]:
    """Return the fetched and total bytes of each layer whose download has begun."""
    layer, status = message.get("id", ""), message.get("status")
    detail: Json = message.get("progressDetail") or {}
    if status == "Downloading" and detail.get("total"):
        return layers | {layer: (detail.get("current", 0), detail["total"])}
    if status == "Download complete" and layer in layers:
        return layers | {layer: (layers[layer][1], layers[layer][1])}
    return layers


def describe_progress(image: str, layers: dict[str, tuple[int, int]]) -> str:
    fetched, total = (sum(sizes) / _MIB for sizes in zip(*layers.values(), strict=True))
    return f"pulling {image}: {fetched:.1f} of {total:.1f} MiB"
