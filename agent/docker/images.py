"""Finding images, and pulling each once however many tasks wait for it."""

import asyncio
import base64
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from ...schemas.errors import CoveyError
from .engine import Engine, Json, Refused

_PROGRESS_EVERY = 1.0
_LONGEST_SILENCE = 600.0
_MIB = 1024 * 1024

Progress = Callable[[str], None]


class PullFailed(CoveyError):
    pass


@dataclass
class _Pull:
    task: asyncio.Task[None] | None = None
    listeners: list[Progress] = field(default_factory=list[Progress])


class Images:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pulls = WeakValueDictionary[tuple[str, bytes | None], _Pull]()

    async def get(self, image: str, policy: str, login: bytes | None, progress: Progress) -> Json:
        """The Engine's account of the image."""
        try:
            found = None if policy == "always" else await self._engine.find(f"/images/{image}/json")
            if found:
                return found
            if policy == "never":
                raise PullFailed(f"the node does not have the image {image}, and `pull` is never")
            progress(f"pulling {image}")
            await self._join_pull(image, login, progress)
            return await self._engine.call("GET", f"/images/{image}/json")
        except Refused as refusal:
            raise PullFailed(f"cannot pull {image}: {refusal}") from None

    async def _join_pull(self, image: str, login: bytes | None, progress: Progress) -> None:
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

    async def _pull(self, image: str, login: bytes | None, listeners: list[Progress]) -> None:
        headers = {"X-Registry-Auth": registry_auth(image, login)} if login else {}
        layers: dict[str, tuple[int, int]] = {}
        told_at = 0.0
        request = self._engine.stream(
            "POST", "/images/create", None, headers, fromImage=with_tag(image)
        )
        try:
            async with asyncio.timeout(_LONGEST_SILENCE) as patience, request as response:
                while message := await response.message():
                    patience.reschedule(asyncio.get_running_loop().time() + _LONGEST_SILENCE)
                    if error := message.get("errorDetail", {}).get("message", message.get("error")):
                        raise PullFailed(f"cannot pull {image}: {error}")
                    layers = after_progress(layers, message)
                    if layers and time.monotonic() > told_at + _PROGRESS_EVERY:
                        told_at = time.monotonic()
                        for listener in list(listeners):
                            listener(describe_progress(image, layers))
        except TimeoutError:
            silence = f"no progress for {_LONGEST_SILENCE:g}s"
            raise PullFailed(f"cannot pull {image}: {silence}") from None


def with_tag(image: str) -> str:
    """Without a tag or a digest, the Engine would pull every tag."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def registry_auth(image: str, login: bytes) -> str:
    user, colon, password = login.decode(errors="replace").rstrip("\r\n").partition(":")
    if not colon:
        raise PullFailed(f"cannot pull {image}: its pullSecret must hold USER:PASSWORD")
    credentials = json.dumps({"username": user, "password": password})
    return base64.urlsafe_b64encode(credentials.encode()).decode()


def after_progress(layers: dict[str, tuple[int, int]], message: Json) -> dict[str, tuple[int, int]]:
    """The bytes fetched and the bytes in all, of each layer whose download has begun."""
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
