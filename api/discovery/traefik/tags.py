"""From `traefik.a.b.c=value` tags to a tree of checked options."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from covey.api.discovery.traefik.options import OPTIONS, Group, Named, Numbered, Shape, boolean
from covey.schemas import CoveyError, Manifest
from covey.schemas.errors import closest, quoted
from covey.schemas.manifest.problems import Problem

Tree = dict[Any, Any]
"""Its keys are names, or numbers for the entries of a list."""

_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_NUMBERED = re.compile(r"(?P<name>.*?)(\[(?P<number>[0-9]{1,3})\])?")


class BadTags(CoveyError):
    pass


def read_tags(tags: Iterable[str]) -> Tree | None:
    """None unless `traefik.enable` is true. Of two tags for one option, the later wins."""
    settings = list(_settings(tags))
    if not _tree(pair for pair in settings if pair[0].lower() == "traefik.enable").get("enable"):
        return None
    tree = _tree(settings)
    del tree["enable"]
    return tree


def tag_problems(manifest: Manifest, document: int) -> Iterator[Problem]:
    for name, endpoint in manifest.spec.endpoints.items():
        try:
            read_tags(endpoint.tags)
        except BadTags as error:
            yield Problem(path=f"spec.endpoints.{name}.tags", message=str(error), document=document)


def _settings(tags: Iterable[str]) -> Iterator[tuple[str, str]]:
    for tag in tags:
        if tag.lower().startswith("traefik."):
            key, _, value = tag.partition("=")
            yield key.strip(), value.strip()


def _tree(settings: Iterable[tuple[str, str]]) -> Tree:
    tree: Tree = {}
    for key, text in settings:
        try:
            path, shape = _locate(key.split(".")[1:])
            _put(tree, path, shape, text)
        except ValueError as error:
            raise BadTags(f"{key}: {error}") from None
    return tree


def _put(tree: Tree, path: list[str | int], shape: Shape, text: str) -> None:
    if callable(shape):
        _branch(tree, path[:-1])[path[-1]] = shape(text)
    elif not (isinstance(shape, Group) and shape.switch):
        raise ValueError("is a group of options; set one of those in it")
    elif boolean(text):
        _branch(tree, path)


def _branch(tree: Tree, path: list[str | int]) -> Tree:
    for step in path:
        tree = tree.setdefault(step, {})
    return tree


def _locate(steps: list[str]) -> tuple[list[str | int], Shape]:
    path: list[str | int] = []
    shape: Shape = OPTIONS
    for step in steps:
        if isinstance(shape, Named):
            if not _NAME.fullmatch(step):
                raise ValueError(f"{quoted(step)} must be up to 128 letters, digits, - and _")
            path.append(step)
            shape = shape.each
        elif isinstance(shape, Group):
            more, shape = _field(shape, step)
            path += more
        else:
            raise ValueError(f"{path[-1]} takes a value, and has no {quoted(step)}")
    return path, shape


def _field(group: Group, step: str) -> tuple[list[str | int], Shape]:
    """Like Traefik, it ignores the case of an option's name."""
    names = {name.lower(): name for name in group.fields}
    parts = _NUMBERED.fullmatch(step.lower())
    if parts and (name := names.get(parts["name"])):
        shape = group.fields[name]
        if isinstance(shape, Numbered):
            if not parts["number"]:
                raise ValueError(f"{name} needs a number, as in {name}[0]")
            return [name, int(parts["number"])], shape.each
        if not parts["number"]:
            return [name], shape
    meant = closest(step.lower(), names)
    advice = f"did you mean {quoted(meant)}?" if meant else f"it has {', '.join(names) or 'none'}"
    raise ValueError(f"Covey has no option {quoted(step)} here; {advice}")
