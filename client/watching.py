"""The calls that follow changes."""

from .transport import Calls


class WatchCalls(Calls):
    pass
