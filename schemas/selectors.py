"""Label selectors, as in `team=shop,tier!=db`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from covey.schemas.errors import quoted
from covey.schemas.names import check_label_key, check_label_value
from covey.schemas.objects.deployment import Deployment
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.service import Service
from covey.schemas.objects.task import Task

_TERM = re.compile(r"!(?P<absent>[^=!]+)|(?P<key>[^=!]+)(?:(?P<operator>==|=|!=)(?P<value>.*))?")


class Term(NamedTuple):
    key: str
    value: str | None
    """None asks only whether the label is there."""
    wanted: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels if self.value is None else labels.get(self.key) == self.value
        return found == self.wanted


def parse_selector(selector: str) -> list[Term]:
    terms: list[Term] = []
    for text in selector.split(","):
        if not (found := _TERM.fullmatch(text.strip())):
            raise ValueError(f"{quoted(text)} is not a selector; use k=v, k!=v, k or !k")
        key = check_label_key((found["absent"] or found["key"]).strip())
        value = found["value"] and check_label_value(found["value"].strip())
        terms.append(Term(key, value, not found["absent"] and found["operator"] != "!="))
    return terms


def labels_of(obj: Stored, services: Mapping[str, Service]) -> Mapping[str, str]:
    """A task or a deployment is also selected by its service's labels."""
    if isinstance(obj, Task | Deployment):
        service = services.get(obj.service_key or "")
        # A pending deployment has no owner yet.
        if service and obj.metadata.owner_uid in ("", service.metadata.uid):
            return service.metadata.labels | obj.metadata.labels
    return obj.metadata.labels
