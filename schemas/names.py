"""What may be used as a name or a label. Names end up in subjects, paths and store keys."""

import re

from covey.schemas.errors import explained, odd_character, quoted
from covey.schemas.manifest.templates import PORT_VARIABLE_PREFIX, TASK_VARIABLES

NAME_PATTERN = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_NAME = re.compile(NAME_PATTERN)
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,126}[a-z0-9])?")
_LABEL_KEY = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._/-]{0,126}[A-Za-z0-9])?")
MAX_LABEL_VALUE = 256


def check_name(name: str) -> str:
    """The name of a service, namespace, region, port or endpoint."""
    return _matching(_NAME, name, "name", "63 lower-case letters, digits and hyphens")


def check_node_name(name: str) -> str:
    allowed = "128 lower-case letters, digits, hyphens and dots"
    return _matching(_NODE_NAME, name, "node name", allowed)


def check_generated_name(name: str) -> str:
    """Tasks, deployments and volumes are named after their service and node, so can be long."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,254}", name):
        raise ValueError(f"{quoted(name)} is not a valid name")
    return name


def check_label_key(key: str) -> str:
    return _matching(_LABEL_KEY, key, "label key", "128 letters, digits and . _ / -")


def _matching(pattern: re.Pattern[str], text: str, what: str, allowed: str) -> str:
    if not pattern.fullmatch(text):
        advice = f"use up to {allowed}, starting and ending with a letter or digit"
        raise ValueError(f"{quoted(text)} is not a valid {what}; {explained(text, advice)}")
    return text


def check_printable(text: str, what: str) -> str:
    if odd := odd_character(text, ascii_only=False):
        raise ValueError(f"{what} must be printable text, but has the character {odd}")
    return text


def check_label_value(value: str) -> str:
    if len(value) > MAX_LABEL_VALUE:
        raise ValueError(f"a label's value must be at most {MAX_LABEL_VALUE} printable characters")
    return check_printable(value, "a label's value")


def check_variable_name(name: str) -> str:
    """The name of an environment variable that a manifest sets."""
    if not name or not name.isprintable() or "=" in name or " " in name:
        advice = explained(name, 'use printable text without "=" or spaces', ascii_only=False)
        raise ValueError(f"{quoted(name)} is not a valid variable name; {advice}")
    if name in TASK_VARIABLES or name.startswith(PORT_VARIABLE_PREFIX):
        raise ValueError(f"{quoted(name)} is reserved: Covey sets it for the task")
    return name
