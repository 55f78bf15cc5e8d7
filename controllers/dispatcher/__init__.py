"""The dispatcher: the control plane's end of every agent's session."""

from covey.controllers.dispatcher.controller import Dispatcher

__all__ = ["Dispatcher"]
