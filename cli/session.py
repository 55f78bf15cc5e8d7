"""One connection for a command that also does blocking work, such as reading files or building."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Self, TypeVar

from covey.cli.config import connect
from covey.client import Client

T = TypeVar("T")


class Session:
    """It connects when first used. No event loop runs between calls, so Ctrl-C can end a read."""

    def __init__(self, region: str | None) -> None:
        self._region = region
        self._runner = asyncio.Runner()
        self._client: Client | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            if self._client:
                self._runner.run(self._client.close())

    def run(self, call: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
        self._client = self._client or connect(self._region)
        return self._runner.run(call(self._client))
