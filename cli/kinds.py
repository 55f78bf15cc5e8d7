"""What the command line calls each kind of object."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from covey.cli.exits import UsageError
from covey.cli.output.text import service_label
from covey.schemas.errors import closest, quoted, suggest
from covey.schemas.objects.kinds import RESOURCES, Kind

Verb = TypeVar("Verb", bound=Callable[..., object])

ENDPOINTS = ("endpoints", "endpoint", "ep")
"""They are derived and not stored, so only `get` takes them."""
TOKENS = ("tokens", "token")


def parse_kind(word: str, also: tuple[str, ...] = ()) -> Kind:
    """`also` are words that the caller has handled itself, to be suggested too."""
    words: dict[str, Kind] = {
        name: kind
        for kind, each in RESOURCES.items()
        for name in (each.plural, each.singular, *each.short_names)
    }
    if kind := words.get(word.lower()):
        return kind
    if word.lower() in ENDPOINTS:
        raise UsageError("endpoints are derived from ready tasks; `covey get endpoints` lists them")
    if word.lower() in TOKENS:
        raise UsageError("for tokens, use `covey token list` and `covey token revoke NAME`")
    known = [*words, *also]
    choices = (
        known if closest(word, known) else [*(each.plural for each in RESOURCES.values()), *also]
    )
    raise UsageError(f"{quoted(word)} is not a kind of object; {suggest(word, choices)}")


def object_label(kind: str, namespace: str | None, name: str) -> str:
    """Such as `secret shop/key`. A service goes by its name alone."""
    label = service_label(namespace, name)
    return label if kind == "Service" else f"{kind.lower()} {label}"


def naming_kinds(names: Iterable[str]) -> Callable[[Verb], Verb]:
    """Put the names where a command's help says `{kinds}`."""

    def fill(command: Verb) -> Verb:
        command.__doc__ = (command.__doc__ or "").replace("{kinds}", ", ".join(names))
        return command

    return fill
