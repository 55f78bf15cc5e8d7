"""The calls for leader election."""

from .transport import Calls


class LeaseCalls(Calls):
    pass
