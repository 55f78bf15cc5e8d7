"""The relay: turns the store's log into the public event feed."""

from covey.controllers.relay.controller import Relay

__all__ = ["Relay"]
