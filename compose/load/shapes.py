"""The terms in which schema.py describes Compose's keys."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from covey.compose.load.short_forms import Warn
from covey.compose.load.values import Value

Short = Callable[[str, Warn], object]
"""Turns a text into the long form."""


class Scalar(NamedTuple):
    parse: Callable[[str], Any] = str
    unsaid: tuple[object, ...] = ("", 0)
    """Values that mean the same as none. They override earlier files, and are then left out."""
    secret: bool = False
    """Whether messages must not quote it."""


class Fields(NamedTuple):
    """A mapping with known keys, and any that start with `x-`."""

    keys: "Mapping[str, Shape]"
    short: Short | None = None
    required: tuple[str, ...] = ()
    defaults: Mapping[str, object] = {}
    rewrite: Callable[[Value], None] | None = None
    """Brings an older way to write it up to date, in place."""
    same: str | None = None
    """If two files disagree on this key, the later mapping replaces the earlier."""
    or_else: Scalar | None = None
    """What a single value is, if it has no long form."""
    nullable: bool = False
    """Whether it stays null if it is written so."""


class MapOf(NamedTuple):
    """A mapping whose keys the user chooses."""

    item: "Shape"
    entry: Callable[[str], tuple[str, object]] | None = None
    """If it may be written as a list: the key and value that an entry stands for."""
    null: object = None
    """What a key without a value holds."""
    names: bool = False
    """Whether the keys must be names as Compose allows them."""


class ListOf(NamedTuple):
    item: "Shape"
    short: Short | None = None
    spread: Short | None = None
    """Turns one entry that is a text into several."""
    pair: str | None = None
    """If it may be written as a mapping: what joins a key and a value into an entry."""
    key: Callable[[Value], Hashable] | None = None
    """A later entry replaces an earlier one with the same key. By default, an equal one."""
    whole: bool = False
    """Whether it is one thing, such as a command, which a later file replaces."""
    secret: bool = False


class Free(NamedTuple):
    """Anything, such as an extension. Its scalars stay text."""


Shape = Scalar | Fields | MapOf | ListOf | Free
FREE = Free()
NATIVE_EXTENSION = "x-covey"
