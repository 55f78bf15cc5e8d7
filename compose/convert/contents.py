"""Secrets and configs: those that the files declare, and those made of bound files."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.draft import Draft
from covey.compose.convert.keys import NO_TEMPLATES
from covey.compose.convert.names import Names
from covey.compose.convert.setting import Setting
from covey.schemas.objects.secrets import MAX_VALUE_BYTES
from covey.schemas.units import describe_size, format_file_mode

Kind = Literal["Secret", "Config"]

_SECTIONS: dict[Kind, tuple[str, str]] = {
    "Secret": ("secrets", "/run/secrets"),
    "Config": ("configs", "/"),
}
_SOURCES = {"file": "file", "environment": "variable", "content": "text"}
_DOCKERS_MODE = 0o444


class Contents:
    """The manifests of the secrets and configs that some service uses."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._names = {kind: Names(context.findings) for kind in _SECTIONS}
        self._drafts: dict[tuple[Kind, str], Draft] = {}

    def drafts(self) -> list[Draft]:
        return [self._drafts[key] for key in sorted(self._drafts)]

    def add_uses(self, workload: Workload) -> None:
        for kind, (section, directory) in _SECTIONS.items():
            uses: list[tuple[str, Setting]] = []
            for entry in workload.service[section]:
                declared = self._context.root[section][entry["source"].text]
                target = posixpath.join(directory, (entry["target"] or entry["source"]).text)
                is_directory = os.path.isdir(declared["file"].text)
                use = {
                    "name": self._declare(kind, declared, is_directory),
                    "directory" if is_directory else "file": target,
                }
                uses.append((target, entry.holding(use | _permissions(entry))))
            for _, use in sorted(uses, key=lambda each: each[0]):
                workload.draft.append(f"task.{section}", use)

    def upload(self, wanted: str, source: Setting, advice: str) -> str:
        """The name of a new secret for a bound path. It is no config, since it may hold keys."""
        name = self._names["Secret"].claim(wanted, source.text, source)
        if draft := self._new("Secret", name, source):
            draft.advice = advice
            is_directory = os.path.isdir(source.text)
            draft.put("directory" if is_directory else "file", source)
            draft.put("allowEmpty", source.holding(True))
            self._check_size(source, advice)
        return name

    def _declare(self, kind: Kind, declared: Setting, is_directory: bool) -> str:
        if kind == "Config" and declared["template_driver"] and _may_be_template(declared):
            self._context.findings.refuse(declared["template_driver"], NO_TEMPLATES)
        if declared["external"]:
            outside = declared["name"].text or declared.key
            return self._names[kind].claim(outside, ("external", outside), declared)
        # Its `name` is not used: in Swarm that changes with the value, which Covey does not need.
        name = self._names[kind].claim(declared.key, declared.key, declared)
        key = next((key for key in _SOURCES if declared[key].given), None)
        if key and (draft := self._new(kind, name, declared)):
            draft.put("directory" if is_directory else _SOURCES[key], declared[key])
            draft.put_if("allowEmpty", declared.holding(kind == "Config"))
            if key == "file":
                self._check_size(declared[key], "put it in the image, or bind a path on the node")
        return name

    def _new(self, kind: Kind, name: str, source: Setting) -> Draft | None:
        if (kind, name) in self._drafts:
            return None
        self._drafts[kind, name] = Draft(kind, name, self._context.choices.namespace, source)
        return self._drafts[kind, name]

    def _check_size(self, source: Setting, advice: str) -> None:
        """A directory's size is known only once it is packed."""
        path = Path(source.text)
        if os.path.isfile(path) and path.stat().st_size > MAX_VALUE_BYTES:
            limit = describe_size(MAX_VALUE_BYTES)
            self._context.findings.refuse(
                source, f"{path.name} is larger than the limit of {limit} for an upload; {advice}"
            )


def _may_be_template(config: Setting) -> bool:
    """A text with no `{{` is the same whatever fills it in."""
    if config["content"].given:
        return "{{" in config["content"].text
    with suppress(OSError):
        if os.path.isfile(config["file"].text):
            with open(config["file"].text, "rb") as file:
                return b"{{" in file.read(MAX_VALUE_BYTES)
    return True


def _permissions(entry: Setting) -> dict[str, Any]:
    mode, uid, gid = entry["mode"], entry["uid"].text, entry["gid"].text
    owner = f"{uid or 0}:{gid}" if gid else uid
    fields = {"mode": mode.value if mode.given else format_file_mode(_DOCKERS_MODE)}
    return fields | ({"owner": owner} if owner else {})
