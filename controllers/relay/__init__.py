"""The relay: turns the store's log into the public event feed."""

from .controller import Relay

__all__ = ["Relay"]
