"""Placement constraints, and the node attributes that they and `spread` can name."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from .node import Node

LABEL_PREFIX = "node.labels."
ATTRIBUTES = ("node.name", "node.arch", "node.os")


class Constraint(NamedTuple):
    attribute: str
    equal: bool
    value: str


@lru_cache(maxsize=4096)
def parse_constraint(text: str) -> Constraint:
    found = re.fullmatch(r"\s*([^\s=!]+)\s*(==|!=)\s*([^\s=].*?)\s*", text)
    if not found:
        raise ValueError(f'"{text}" is not a constraint; write it as in "node.labels.zone != c"')
    value = found[3]
    if len(value) >= 2 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return Constraint(found[1], found[2] == "==", value)


def attribute_of(node: Node, attribute: str) -> str | None:
    """The node's value, or None for a label that it lacks."""
    match attribute:
        case "node.name":
            return node.metadata.name
        case "node.arch":
            return node.status.arch
        case "node.os":
            return node.status.os
        case _:
            return node.metadata.labels.get(attribute.removeprefix(LABEL_PREFIX))


def unmet_constraint(node: Node, constraints: Iterable[str]) -> str | None:
    """The first constraint that the node fails. A missing label equals nothing."""
    for text in constraints:
        attribute, equal, value = parse_constraint(text)
        if (attribute_of(node, attribute) == value) != equal:
            return text
    return None
