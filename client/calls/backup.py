"""The call that copies the store."""

from covey.client.errors import ClientError
from covey.client.transport import Calls
from covey.schemas.api.backup import Backup, BadBackup, verified
from covey.schemas.api.core import MAX_WAIT_SECONDS


class BackupCalls(Calls):
    async def backup(self) -> Backup:
        """The region's whole state at one moment. As JSON, it is the file for `covey restore`."""
        answer = await self._transport.request(Backup, "GET", "/v1/backup", held=MAX_WAIT_SECONDS)
        try:
            return verified(answer)
        except BadBackup as error:
            raise ClientError(f"the backup that the API sent {error}") from None
