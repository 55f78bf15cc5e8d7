"""Controllers: each is a decision inside the shared runtime. Users can add their own."""

from typing import TYPE_CHECKING

from covey.bus.cache.view import Change, View
from covey.controllers.runtime.controller import Context, Controller
from covey.controllers.runtime.decision import Decision, Moment

if TYPE_CHECKING:
    from covey.controllers.runtime.external.main import run, serve

__all__ = ["Change", "Context", "Controller", "Decision", "Moment", "View", "run", "serve"]


def __getattr__(name: str) -> object:
    """The built-in controllers' processes are spared the HTTP client."""
    if name not in ("run", "serve"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from covey.controllers.runtime.external import main

    return getattr(main, name)
