"""Sends a node the secrets and configs of the tasks that it is to run, and no others."""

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
from covey.controllers.runtime.controller import Term
from covey.schemas import ServiceVersion
from covey.schemas.base import to_json
from covey.schemas.objects.secrets import ContentRevision, keys_used, spoken
from covey.schemas.protocol import Assignment, Update

log = structlog.get_logger()

_RETRY_SECONDS = 0.5


class ValueProblem(NamedTuple):
    reason: str


class SecretCache:
    """The values of secrets and configs. `get` never waits, and `load` reads what it lacked."""

    def __init__(self) -> None:
        self._known: dict[str, str | ValueProblem] = {}
        self._awaited: dict[str, set[str]] = {}
        """The nodes that wait for each revision."""
        self._asked = asyncio.Event()

    def get(self, revision: str, node: str) -> str | ValueProblem | None:
        """The value in base64, or None until it has been read."""
        if revision not in self._known:
            self._awaited.setdefault(revision, set()).add(node)
            self._asked.set()
        return self._known.get(revision)

    def forget(self, revision: str) -> bool:
        """Drop a value that was collected or encrypted anew. True if it had been unreadable."""
        return isinstance(self._known.pop(revision, None), ValueProblem)

    def forget_all(self) -> None:
        self._known.clear()

    async def load(
        self,
        term: Term[str],
        read: Callable[[str], Awaitable[bytes | None]],
        keyring: Keyring,
        ready: Callable[[str], None],
    ) -> None:
        """`ready` is called with each node whose wait is over."""
        while True:
            await wait_for_event(self._asked, _RETRY_SECONDS if self._awaited else None)
            for name in list(self._awaited):
                revision = term.view.get(ContentRevision, name)
                try:
                    stored = await read(revision.value_id) if revision else None
                except Unavailable:
                    break
                if revision is not term.view.get(ContentRevision, name):
                    continue  # It changed meanwhile, so it is read again.
                self._known[name] = _opened(revision, stored, keyring)
                for node in self._awaited.pop(name):
                    ready(node)


def _opened(
    revision: ContentRevision | None, stored: bytes | None, keyring: Keyring
) -> str | ValueProblem:
    if revision is None:
        return ValueProblem("its stored value is gone; set it again")
    try:
        return base64.b64encode(open_value(revision, stored, keyring)).decode()
    except KeyProblem as problem:
        what = f"{spoken(revision.spec.content)} in namespace {revision.spec.namespace}"
        log.error("cannot read a value", of=what, problem=str(problem))
        return ValueProblem(str(problem))


_UPDATE_BYTES = 900 * 1024
"""Under the 1 MiB that NATS allows, and over the largest value in base64."""
_ENTRY_BYTES = 16


class SecretDelivery:
    """For one session. The agent keeps a version's values while it has a task of it to run."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._held: dict[str, set[str]] = {}
        self.problems: dict[str, str] = {}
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
        cache: SecretCache,
    ) -> Update:
        """The update with as many of the node's missing values as fit. The rest follow later."""
        sent = {item.uid for item in update.assigned}
        to_run = {
            item.spec_key
            for uid, item in wanted.items()
            # A recovered task has its values, and only its node's word says that it should.
            if item.wanted
            and not (item.ticket and item.ticket.attempt.recovered)
            and (uid in sent or (held := acknowledged.get(uid)) is item or held == item)
        }
        self.problems = {}
        contents: dict[str, dict[str, str]] = {}
        spare_bytes = None
        for spec_key in sorted(to_run):
            for content, value in self._lacking(view, spec_key, cache).items():
                spare_bytes = (
                    _UPDATE_BYTES - len(to_json(update)) if spare_bytes is None else spare_bytes
                )
                size = len(spec_key) + len(content) + len(value) + _ENTRY_BYTES
                if size <= spare_bytes:
                    contents.setdefault(spec_key, {})[content] = value
                    spare_bytes -= size
        return replace(update, contents=contents) if contents else update

    def _lacking(self, view: View, spec_key: str, cache: SecretCache) -> dict[str, str]:
        version, held = view.all(ServiceVersion)[spec_key], self._held.get(spec_key, ())
        lacking: dict[str, str] = {}
        for content in keys_used(version.spec.task):
            if content in held:
                continue
            revision = version.contents.get(content)
            value = (
                cache.get(revision, self._node) if revision else ValueProblem("it does not exist")
            )
            if isinstance(value, ValueProblem):
                self.problems[spec_key] = f"cannot be given {spoken(content)}: {value.reason}"
            elif value is not None:
                lacking[content] = value
        return lacking
