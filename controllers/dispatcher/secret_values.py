"""The values of secrets and configs, read from the side hash as nodes come to need them."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import structlog

from covey.bus.cache.view import View
from covey.bus.crypto.keyring import KeyProblem, Keyring
from covey.bus.errors import Unavailable
from covey.bus.store.secret_values import open_value
from covey.common.background import wait_for_event
from covey.schemas.objects.secrets import ContentRevision, spoken

log = structlog.get_logger()

_RETRY_SECONDS = 0.5


class Withheld(NamedTuple):
    reason: str


class Values:
    """`get` never waits. Keep `load` going for what it lacks."""

    def __init__(self) -> None:
        self._known: dict[str, str | Withheld] = {}
        self._awaited: dict[str, set[str]] = {}
        """The nodes that wait for each revision."""
        self._asked = asyncio.Event()

    def get(self, revision: str, node: str) -> str | Withheld | None:
        """In base64, or None until it has been read."""
        if revision not in self._known:
            self._awaited.setdefault(revision, set()).add(node)
            self._asked.set()
        return self._known.get(revision)

    def forget(self, revision: str) -> bool:
        """For one that was collected or encrypted anew. True if nodes may be waiting for that."""
        return isinstance(self._known.pop(revision, None), Withheld)

    def forget_all(self) -> None:
        self._known.clear()

    async def load(
        self,
        view: Callable[[], View],
        read: Callable[[str], Awaitable[bytes | None]],
        keyring: Keyring,
        ready: Callable[[str], None],
    ) -> None:
        """`ready` is called with each node whose wait is over."""
        while True:
            await wait_for_event(self._asked, _RETRY_SECONDS if self._awaited else None)
            for name in list(self._awaited):
                revision = view().get(ContentRevision, name)
                try:
                    stored = await read(revision.value_id) if revision else None
                except Unavailable:
                    break
                if revision is not view().get(ContentRevision, name):
                    continue  # It changed meanwhile, so it is read again.
                self._known[name] = _opened(revision, stored, keyring)
                for node in self._awaited.pop(name):
                    ready(node)


def _opened(
    revision: ContentRevision | None, stored: bytes | None, keyring: Keyring
) -> str | Withheld:
    if revision is None:
        return Withheld("its stored value is gone; set it again")
    try:
        return base64.b64encode(open_value(revision, stored, keyring)).decode()
    except KeyProblem as problem:
        what = f"{spoken(revision.spec.content)} in namespace {revision.spec.namespace}"
        log.error("cannot read a value", of=what, problem=str(problem))
        return Withheld(str(problem))
