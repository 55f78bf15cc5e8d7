"""The call that copies the store."""

from .transport import Calls


class BackupCalls(Calls):
    pass
