"""Placement constraints, and the node attributes that they and `spread` can name."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from covey.schemas.errors import closest, explained, quoted
from covey.schemas.names import check_label_key, check_label_value, check_node_name
from covey.schemas.objects.node import Node

LABEL_PREFIX = "node.labels."
ATTRIBUTES = ("node.name", "node.arch", "node.os", "node.role")
_ROLE_LABEL = "role"
_DEFAULT_ROLE = "worker"
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
SWARM_NAMES = {
    "node.hostname": "node.name",
    "node.platform.arch": "node.arch",
    "node.platform.os": "node.os",
}


class Constraint(NamedTuple):
    attribute: str
    equal: bool
    value: str


@lru_cache(maxsize=4096)
def parse_constraint(text: str) -> Constraint:
    found = re.fullmatch(r"([^\s=!]+)\s*(==|!=)\s*([^\s=].*)", text.strip())
    if not found:
        raise ValueError(
            f'{quoted(text)} is not a constraint; use == or !=, as in "node.labels.zone != c"'
        )
    value = found[3]
    if len(value) >= 2 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return Constraint(found[1], found[2] == "==", value)


def check_attribute(attribute: str) -> str:
    if attribute.startswith(LABEL_PREFIX):
        check_label_key(attribute.removeprefix(LABEL_PREFIX))
    elif attribute not in ATTRIBUTES:
        advice = explained(attribute, _advice(attribute))
        raise ValueError(f"unknown node attribute {quoted(attribute)}; {advice}")
    return attribute


def _advice(attribute: str) -> str:
    *parents, last = attribute.split(".")
    if parents[:-1] in ([], ["node"]) and parents and closest(parents[-1], ["labels"]):
        return f"did you mean {quoted(LABEL_PREFIX + last)}?"
    if meant := SWARM_NAMES.get(attribute) or closest(attribute, ATTRIBUTES):
        return f"did you mean {quoted(meant)}?"
    if f"node.{attribute}" in ATTRIBUTES:
        return f'did you mean "node.{attribute}"?'
    return f"use {', '.join(ATTRIBUTES)} or, for a label, {quoted(LABEL_PREFIX + last)}"


def check_constraint(text: str) -> str:
    """Refuse, beyond what cannot be parsed, what would parse and then never match as meant."""
    attribute, _, value = parse_constraint(text)
    check_attribute(attribute)
    quote = text.rstrip()[-1]
    # `a == "x" || b == "y"` also starts and ends with a quote.
    if quote not in "'\"" or not text.rstrip().endswith(quote + value + quote) or quote in value:
        if re.search(r"==|!=|&&|\|\|", value):
            raise ValueError("holds more than one comparison; give each its own entry in the list")
        if value[0] in "'\"" or value[-1] in "'\"":
            raise ValueError("has a quote that is never closed")
        if value[0] in _CURLY_QUOTES and value[-1] in _CURLY_QUOTES:
            raise ValueError("has curly quotes around its value; use straight ones, or none")
    (check_node_name if attribute == "node.name" else check_label_value)(value)
    return text


def attribute_of(node: Node, attribute: str) -> str | None:
    """The node's value, or None for a label that it lacks."""
    match attribute:
        case "node.name":
            return node.metadata.name
        case "node.arch":
            return node.status.arch
        case "node.os":
            return node.status.os
        case "node.role":
            return node.metadata.labels.get(_ROLE_LABEL, _DEFAULT_ROLE)
        case _:
            return node.metadata.labels.get(attribute.removeprefix(LABEL_PREFIX))


def role_advice(constraints: Iterable[str], nodes: Collection[Node]) -> str:
    """How to give a node the role that a constraint asks for, if none has it. Swarm sets roles."""
    for text in constraints:
        attribute, equal, value = parse_constraint(text)
        if attribute == "node.role" and all(unmet_constraint(node, [text]) for node in nodes):
            role = value if equal else "manager" if value == _DEFAULT_ROLE else _DEFAULT_ROLE
            return f"Give a node that role with `covey node label NODE {_ROLE_LABEL}={role}`."
    return ""


def unmet_constraint(node: Node, constraints: Iterable[str]) -> str | None:
    """The first constraint that the node fails. A missing label equals nothing."""
    for text in constraints:
        attribute, equal, value = parse_constraint(text)
        if (attribute_of(node, attribute) == value) != equal:
            return text
    return None
