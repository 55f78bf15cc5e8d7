"""The call that copies the store."""

from ..schemas.api import MAX_WAIT_SECONDS
from ..schemas.backup import Backup, BadBackup, verified
from .errors import ClientError
from .transport import Calls


class BackupCalls(Calls):
    async def backup(self) -> Backup:
        """The region's whole state at one moment. As JSON, it is the file for `covey restore`."""
        answer = await self._transport.request(Backup, "GET", "/v1/backup", held=MAX_WAIT_SECONDS)
        try:
            return verified(answer)
        except BadBackup as error:
            raise ClientError(f"the backup that the API sent {error}") from None
