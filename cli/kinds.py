"""What the command line calls each kind of object."""

from covey.cli.exits import UsageError
from covey.schemas.objects.kinds import RESOURCES, Kind
from covey.schemas.wording import closest, quoted, suggest

_WORDS: dict[str, Kind] = {
    **{each.plural: kind for kind, each in RESOURCES.items()},
    **{kind.__name__.lower(): kind for kind in RESOURCES},
    **{name: kind for kind, each in RESOURCES.items() for name in each.short_names},
}


ENDPOINTS = ("endpoints", "endpoint", "ep")
"""They are derived and not stored, so only `get` takes them."""
TOKENS = ("tokens", "token")


def parse_kind(word: str, also: tuple[str, ...] = ()) -> Kind:
    """`also` are words that the caller has handled itself, to be suggested too."""
    if kind := _WORDS.get(word.lower()):
        return kind
    if word.lower() in ENDPOINTS:
        raise UsageError("endpoints are derived from ready tasks; `covey get endpoints` lists them")
    if word.lower() in TOKENS:
        raise UsageError("for tokens, use `covey token list` and `covey token revoke NAME`")
    known = [*_WORDS, *also]
    choices = (
        known if closest(word, known) else [*(each.plural for each in RESOURCES.values()), *also]
    )
    raise UsageError(f"{quoted(word)} is not a kind of object; {suggest(word, choices)}")
