"""Which secrets and configs one node is sent: those of its tasks that are to run, and no others."""

from collections.abc import Mapping
from dataclasses import replace

from covey.bus.cache.view import View
from covey.controllers.dispatcher.secret_values import Values, Withheld
from covey.schemas import ServiceVersion
from covey.schemas.base import to_json
from covey.schemas.objects.secrets import keys_used, spoken
from covey.schemas.protocol import Assignment, Update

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
