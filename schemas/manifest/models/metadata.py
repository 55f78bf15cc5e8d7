"""The `metadata` of a manifest of any kind."""

from dataclasses import field
from typing import Annotated

from covey.schemas.base import model
from covey.schemas.manifest.limits import MAX_LABELS
from covey.schemas.manifest.rules import Name, Rule, at_most
from covey.schemas.names import check_label_key, check_label_value
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE, object_key

_Labels = dict[Annotated[str, Rule(check_label_key)], Annotated[str, Rule(check_label_value)]]


@model
class ManifestMetadata:
    name: Name
    """Up to 63 lower-case letters, digits and hyphens."""
    namespace: Name = DEFAULT_NAMESPACE
    """Services in different namespaces may share a name."""
    labels: Annotated[_Labels, at_most(MAX_LABELS, "labels")] = field(
        default_factory=dict[str, str]
    )
    """Text to select the service by."""

    @property
    def key(self) -> str:
        return object_key(self.namespace, self.name)
