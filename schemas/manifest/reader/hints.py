"""What a user probably meant by a field that its model does not have."""

from collections.abc import Iterator
from typing import Any

from covey.schemas.errors import closest, suggest
from covey.schemas.manifest.field_types import fields_of
from covey.schemas.manifest.models.program import Program, Resources
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.reader.report import Report
from covey.schemas.manifest.rules import Path, Unambiguous


def unknown_field_advice(manifest: Any, holder: Any, at: Path, name: str, report: Report) -> str:
    """For `name`, which was written in the model `holder` at `at`.

    The field that was probably meant counts as invalid, so that it gets no second message.
    """
    if meant := closest(name, fields_of(holder)):
        report.invalidate((*at, meant))
    elif home := _right_place(manifest, holder, at, name):
        report.invalidate(home)
        return f"it belongs at {report.scope.full_path(*home)}"
    return suggest(name, fields_of(holder))


def _right_place(manifest: Any, holder: Any, at: Path, name: str) -> Path | None:
    """Where the field belongs, if it can mean only one thing."""
    outline = dict(_outline(manifest, ()))
    for path, each in outline.items():
        for alias, field in fields_of(each).items():
            inner = fields_of(field.of.type).get(name) if field.of.is_model else None
            if inner and Unambiguous in inner.of.annotations:
                return (*path, alias, name)
    if holder is Resources and name == "limits":
        return (*at[:-1], name)
    if holder is Program and name in fields_of(TaskTemplate):
        return (*at[:-2], name)
    # Any other inner field, such as `interval`, takes its meaning from the field that it is in.
    # And a task's own name, kind or mode would not be the service's.
    if at not in outline or (holder is TaskTemplate and name in ("name", "kind", "mode")):
        return None
    return next(((*path, name) for path, each in outline.items() if name in fields_of(each)), None)


def _outline(model: Any, at: Path) -> Iterator[tuple[Path, Any]]:
    """The models that frame a manifest: its top, its metadata, its spec and the task."""
    yield at, model
    for alias, field in fields_of(model).items():
        if field.of.is_model and (field.required or field.of.type is TaskTemplate):
            yield from _outline(field.of.type, (*at, alias))
