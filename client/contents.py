"""The calls for secrets and configs."""

from .transport import Calls


class ContentCalls(Calls):
    pass
