"""What the command line calls each kind of object."""

from ..schemas import Deployment, Service
from ..schemas.api import PLURALS
from ..schemas.kinds import Kind
from ..schemas.wording import closest, quoted, suggest
from .exits import UsageError

_WORDS: dict[str, Kind] = {
    **{plural: kind for kind, plural in PLURALS.items()},
    **{kind.__name__.lower(): kind for kind in PLURALS},
    "svc": Service,
    "deploy": Deployment,
}


def parse_kind(word: str) -> Kind:
    if kind := _WORDS.get(word.lower()):
        return kind
    choices = _WORDS if closest(word, _WORDS) else PLURALS.values()
    raise UsageError(f"{quoted(word)} is not a kind of object; {suggest(word, choices)}")
