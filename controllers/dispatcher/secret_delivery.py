"""The values of secrets and configs, read from the side hash as nodes come to need them."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import structlog

from covey.bus.cache.view import View
from covey.bus.crypto.keyring import KeyProblem, Keyring
from covey.bus.errors import Unavailable
from covey.bus.store.side_hash import open_value
from covey.common.background import wait_for_event
from covey.schemas import ServiceVersion
from covey.schemas.base import to_json
from covey.schemas.objects.secrets import ContentRevision, keys_used, spoken
from covey.schemas.protocol import Assignment, Update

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


_UPDATE_BYTES = 900 * 1024
"""Under the 1 MiB that NATS allows, and over the largest value in base64."""
_ENTRY_BYTES = 16


class Delivery:
    """For one session. The agent keeps a version's values while it has a task of it to run."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._held: dict[str, set[str]] = {}
        self.withheld: dict[str, str] = {}
        """By spec key, why its tasks cannot be given their values."""

    def acknowledge(self, update: Update, acknowledged: Mapping[str, Assignment]) -> None:
        for spec_key, values in update.contents.items():
            self._held.setdefault(spec_key, set()).update(values)
        if self._held:
            to_run = {item.spec_key for item in acknowledged.values() if item.wanted}
            self._held = {key: held for key, held in self._held.items() if key in to_run}

    def added_to(
        self,
        update: Update,
        view: View,
        wanted: Mapping[str, Assignment],
        acknowledged: Mapping[str, Assignment],
        values: Values,
    ) -> Update:
        """With as many of the values that the node lacks as fit. The rest follow."""
        sent = {item.uid for item in update.assigned}
        to_run = {
            item.spec_key
            for uid, item in wanted.items()
            if item.wanted
            and (uid in sent or (held := acknowledged.get(uid)) is item or held == item)
        }
        self.withheld = {}
        contents: dict[str, dict[str, str]] = {}
        room = None
        for spec_key in sorted(to_run):
            for content, value in self._lacking(view, spec_key, values).items():
                room = _UPDATE_BYTES - len(to_json(update)) if room is None else room
                size = len(spec_key) + len(content) + len(value) + _ENTRY_BYTES
                if size <= room:
                    contents.setdefault(spec_key, {})[content] = value
                    room -= size
        return replace(update, contents=contents) if contents else update

    def _lacking(self, view: View, spec_key: str, values: Values) -> dict[str, str]:
        version, held = view.all(ServiceVersion)[spec_key], self._held.get(spec_key, ())
        lacking: dict[str, str] = {}
        for content in keys_used(version.spec.task):
            if content in held:
                continue
            revision = version.contents.get(content)
            value = values.get(revision, self._node) if revision else Withheld("it does not exist")
            if isinstance(value, Withheld):
                self.withheld[spec_key] = f"cannot be given {spoken(content)}: {value.reason}"
            elif value is not None:
                lacking[content] = value
        return lacking
