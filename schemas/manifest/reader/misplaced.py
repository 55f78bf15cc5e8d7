"""Where a field belongs, if it was written in the wrong place and can mean only one thing."""

from typing import Any

from covey.schemas.manifest.field_types import fields_of
from covey.schemas.manifest.models import (
    Manifest,
    ManifestMetadata,
    Program,
    Resources,
    ServiceSpec,
    TaskTemplate,
)
from covey.schemas.manifest.reader.tree import Path

_OUTLINE: dict[Any, Path] = {
    Manifest: (),
    ManifestMetadata: ("metadata",),
    ServiceSpec: ("spec",),
    TaskTemplate: ("spec", "task"),
}
# Any other inner field, such as `interval`, takes its meaning from the field that it is in.
_INNER_HOMES: dict[str, Path] = {
    **dict.fromkeys(("constraints", "spread", "maxPerNode"), ("spec", "placement")),
    **dict.fromkeys(("canaries", "autoPromote", "minHealthy"), ("spec", "update")),
    "regions": ("spec", "multiregion"),
}


def home_of(name: str, model: Any, at: Path) -> Path | None:
    """The right path for `name`, which was written at `at`, in a model that lacks it."""
    if name in _INNER_HOMES:
        return (*_INNER_HOMES[name], name)
    if model is Resources and name == "limits":
        return (*at[:-1], name)
    if model is Program and name in fields_of(TaskTemplate):
        return (*_OUTLINE[TaskTemplate], name)
    # A task's own name, kind or mode would not be the service's.
    if model not in _OUTLINE or (model is TaskTemplate and name in ("name", "kind", "mode")):
        return None
    return next(((*path, name) for each, path in _OUTLINE.items() if name in fields_of(each)), None)
