"""The secrets and configs that a session has been sent. They are held only in memory."""

import base64
from collections.abc import Mapping, Set

from covey.schemas.manifest.models import ServiceSpec
from covey.schemas.objects.secrets import Contents, keys_used


class ReceivedContents:
    """By spec key. One spec's values may come in several updates."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, bytes]] = {}

    def take(self, sent: Mapping[str, Mapping[str, str]], to_run: Set[str]) -> None:
        """Those of a spec with no task to run are dropped, as the dispatcher expects."""
        for spec_key, values in sent.items():
            decoded = {content: base64.b64decode(value) for content, value in values.items()}
            self._values[spec_key] = self._values.get(spec_key, {}) | decoded
        self._values = {key: values for key, values in self._values.items() if key in to_run}

    def whole(self, spec_key: str, spec: ServiceSpec) -> Contents | None:
        """None unless the spec uses some, and all have come."""
        values = self._values.get(spec_key)
        return values if values and values.keys() >= set(keys_used(spec.task)) else None
