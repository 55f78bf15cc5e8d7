"""Controllers: each is a pure decision inside the shared runtime."""

from .runtime.controller import Controller
from .runtime.decision import Decision, Moment

__all__ = ["Controller", "Decision", "Moment"]
