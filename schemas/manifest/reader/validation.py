"""Validates one manifest against its model, and words what pydantic finds for the user."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic_core import ErrorDetails, ValidationError

from covey.schemas.base import to_json
from covey.schemas.errors import closest, quoted, suggest
from covey.schemas.manifest.field_types import FieldType, fields_of
from covey.schemas.manifest.limits import MAX_SPEC_BYTES
from covey.schemas.manifest.models.program import Program, Resources
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.reader.report import Report
from covey.schemas.manifest.reader.tree import Node
from covey.schemas.manifest.reader.validators import FailureCount, validator
from covey.schemas.manifest.rules import CROSS_CHECKS, Path, Scope, Unambiguous
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.units import describe_size


def validate(model: type[AnyManifest], root: Node, report: Report) -> AnyManifest:
    """The manifest with its defaults. A value that `report` has as invalid is a placeholder."""
    try:
        manifest = validator(model).validate_python(root, context=FailureCount())
    except ValidationError as error:
        # Missing fields go last, since one that was misspelt or misplaced is not missing too.
        for each in sorted(error.errors(include_url=False), key=lambda e: e["type"] == "missing"):
            _report_error(model, each, report)
        manifest = validator(model, lenient=True).validate_python(root, context=FailureCount())
    if len(to_json(manifest.spec)) > MAX_SPEC_BYTES:
        limit = describe_size(MAX_SPEC_BYTES)
        report.add(("spec",), f"is larger than the limit of {limit} as JSON")
    else:
        _cross_check(FieldType(model), manifest, report.scope, report)
    return manifest


def _report_error(model: Any, error: ErrorDetails, report: Report) -> None:
    path = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            report.add(path, f"unknown field; {_unknown_field_advice(model, path, report)}")
        case "missing":
            choices = _type_at(model, path).choices if len(path) == 1 else ()
            advice = f'; add "{path[0]}: {choices[0]}"' if choices else ""
            if report.scope.valid(path):
                report.add(path, f"is required{advice}")
            report.invalidate(path)
        case "literal_error":
            text, choices = error["input"], _type_at(model, path).choices
            report.reject(path, f"unknown value {quoted(text)}; {suggest(text, choices)}")
        case "value_error":
            # pydantic marks a mapping's key, as opposed to its value, with one more step.
            if path[-1:] == ("[key]",) and _type_at(model, path[:-2]).key:
                path = path[:-1]
            report.reject(path, error["msg"].removeprefix("Value error, "))
        case _:
            # A constraint in the field's own type stops its whole model from being constructed.
            report.add(path, error["msg"])
            report.invalidate(path[:-1])


def _type_at(model: Any, path: Path) -> FieldType:
    of = FieldType(model)
    for step in path:
        of = of.item or fields_of(of.type)[str(step)].of
    return of


def _unknown_field_advice(model: Any, path: Path, report: Report) -> str:
    """The field that was probably meant counts as invalid, so that it gets no second message."""
    at, name = path[:-1], str(path[-1])
    known = fields_of(_type_at(model, at).type)
    if meant := closest(name, known):
        report.invalidate((*at, meant))
    elif home := _right_place(model, at, name):
        report.invalidate(home)
        return f"it belongs at {report.scope.full_path(*home)}"
    return suggest(name, known)


def _right_place(model: Any, at: Path, name: str) -> Path | None:
    """Where a field that was written at `at` belongs, if it can mean only one thing."""
    holder = _type_at(model, at).type
    outline = dict(_outline(model, ()))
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


def _cross_check(of: FieldType, value: Any, scope: Scope, report: Report) -> None:
    """Run the rules that compare fields, of every model in the value."""
    if of.item:
        for key, item in value.items() if of.key else enumerate(value):
            _cross_check(of.item, item, scope.at(key), report)
        return
    for alias, field in fields_of(of.type).items():
        if (child := getattr(value, field.name)) and field.of.holds_models:
            _cross_check(field.of, child, scope.at(alias), report)
    for check in _cross_checks(of.type):
        for path, message in check(value, scope):
            report.add(scope.absolute(path), message)


@cache
def _cross_checks(model: Any) -> list[Any]:
    members = (member for base in reversed(inspect.getmro(model)) for member in vars(base).values())
    return [member for member in members if callable(member) and member in CROSS_CHECKS]
