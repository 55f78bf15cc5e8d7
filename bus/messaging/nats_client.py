"""nats-py's client, with one fault mended."""

from nats.aio import client


class Client(client.Client):
    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # nats-py first writes out its buffer. On a broken connection that raises or hangs, and
        # then the subscriptions and the socket are never closed, and nobody is told.
        self._pending.clear()
        self._pending_data_size = 0
        await super()._close(status, do_cbs)
