"""What may be used as a name or a label. Names end up in subjects, paths and store keys."""

import re

from .templates import PORT_VARIABLE_PREFIX, TASK_VARIABLES
from .wording import quoted

_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,126}[a-z0-9])?")
_LABEL_KEY = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._/-]{0,126}[A-Za-z0-9])?")
MAX_LABEL_VALUE = 256


def check_name(name: str) -> str:
    """The name of a service, namespace, region, port or endpoint."""
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{quoted(name)} is not a valid name; use up to 63 lower-case letters, digits and "
            "hyphens, starting and ending with a letter or digit"
        )
    return name


def check_node_name(name: str) -> str:
    if not _NODE_NAME.fullmatch(name):
        raise ValueError(
            f"{quoted(name)} is not a valid node name; use up to 128 lower-case letters, digits, "
            "hyphens and dots, starting and ending with a letter or digit"
        )
    return name


def check_label_key(key: str) -> str:
    if not _LABEL_KEY.fullmatch(key):
        raise ValueError(
            f"{quoted(key)} is not a valid label key; use up to 128 letters, digits and . _ / -, "
            "starting and ending with a letter or digit"
        )
    return key


def check_label_value(value: str) -> str:
    if len(value) > MAX_LABEL_VALUE or not value.isprintable():
        raise ValueError(f"a label's value must be at most {MAX_LABEL_VALUE} printable characters")
    return value


def check_variable_name(name: str) -> str:
    """The name of an environment variable that a manifest sets."""
    if not name or not name.isprintable() or "=" in name or " " in name:
        raise ValueError(
            f'{quoted(name)} is not a valid variable name; use printable text without "=" or spaces'
        )
    if name in TASK_VARIABLES or name.startswith(PORT_VARIABLE_PREFIX):
        raise ValueError(f"{quoted(name)} is reserved: Covey sets it for the task")
    return name
