"""A NATS connection that never gives up, never blocks a sender, and promises no delivery."""

import asyncio
import gc
import random
import ssl
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from covey.bus.errors import Unavailable
from covey.bus.messaging import subjects
from covey.common.background import first_to_end, wait_for_event
from covey.common.settings import ProcessSettings
from covey.common.tls import client_context, split_authority, with_advice

log = structlog.get_logger()

_OUTBOX_LIMIT = 50_000
_RECONNECT_SECONDS = 0.25


class Message(NamedTuple):
    subject: str
    data: bytes
    reply: str = ""
    headers: dict[str, str] | None = None
    """Set only on outgoing messages."""


Handler = Callable[[Message], None]


class _Client(Client):
    """nats-py's client, with one fault fixed."""

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # nats-py first writes out its buffer. On a broken connection that raises or hangs, and
        # then the subscriptions and the socket are never closed, and nobody is told.
        self._pending.clear()
        self._pending_data_size = 0
        await super()._close(status, do_cbs)


class Messenger:
    """Subscribe, then keep `run` going. What is sent while disconnected is dropped, not saved:
    every protocol here repeats what is lost, and a stale heartbeat must not arrive late."""

    def __init__(self, urls: str, name: str, ca_file: Path | None = None) -> None:
        """For `tls://` it trusts what the URLs carry, else `ca_file`, else COVEY_CA_FILE."""
        urls, self._tls = split_authority(urls)
        self._urls = [url.strip() for url in urls.split(",")]
        if self._tls is None and any(url.startswith("tls://") for url in self._urls):
            self._tls = client_context(ca_file or ProcessSettings.load().ca_file)
        self._name = name
        self._handlers: dict[str, Handler] = {}
        self._outbox: deque[Message] = deque(maxlen=_OUTBOX_LIMIT)
        self._has_outgoing = asyncio.Event()
        self._inbox = ""
        self._waiting: dict[str, asyncio.Future[bytes]] = {}
        self.connected = asyncio.Event()
        self.distrust: str | None = None
        """Why the last attempt failed, if the server was reached and one side refused the other."""
        self.on_connect: list[Callable[[], None]] = []
        self.max_payload = 2**20

    def subscribe(self, subject: str, handler: Handler) -> None:
        """Call before `run`. The subscription outlasts reconnections."""
        self._handlers[subject] = handler

    def expect_replies(self, prefix: str = subjects.CONTROL_INBOX) -> None:
        """Call before `run`, to be able to use `request`."""
        self._inbox = f"{prefix}.{uuid.uuid4().hex}"
        self.subscribe(f"{self._inbox}.*", self._take_reply)

    def send(
        self, subject: str, data: bytes, reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        if self.connected.is_set():
            self._outbox.append(Message(subject, data, reply, headers))
            self._has_outgoing.set()

    async def wait_connected(self, seconds: float) -> None:
        """Wait for at most that long. If it is still disconnected, a request will say so."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.connected.wait()

    async def yield_to_flusher(self) -> None:
        """Let what was just sent reach the socket before the caller gets busy. It never blocks."""
        await asyncio.sleep(0)  # One turn for `_flush_outbox`,
        await asyncio.sleep(0)  # and one for nats-py's flusher.

    async def request(
        self, subject: str, data: bytes, timeout: float, headers: dict[str, str] | None = None
    ) -> bytes:
        if not self.connected.is_set():
            raise Unavailable("cannot reach NATS")
        reply = f"{self._inbox}.{uuid.uuid4().hex}"
        self._waiting[reply] = answer = asyncio.get_running_loop().create_future()
        self.send(subject, data, reply, headers)
        try:
            async with asyncio.timeout(timeout):
                answered = await answer
        except TimeoutError:
            raise Unavailable(f"no answer within {timeout:g}s") from None
        finally:
            del self._waiting[reply]
        if not answered:  # The server's "no responders" has no body.
            raise Unavailable("nothing is listening")
        return answered

    def abandon_requests(self) -> None:
        """Fail those that are waiting, for a caller that would rather ask again than time out."""
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(Unavailable("the connection to NATS was interrupted"))

    def _take_reply(self, message: Message) -> None:
        answer = self._waiting.get(message.subject)
        if answer and not answer.done():
            answer.set_result(message.data)

    async def run(self) -> None:
        # nats-py's own reconnection replays buffered messages and in the end closes for good.
        last_problem = None
        while True:
            try:
                await self._run_connection()
                problem = "the connection closed"
            except (NatsError, OSError, ValueError) as error:
                problem, self.distrust = _explain(error), _distrust(error)
            if problem != last_problem:
                log.warning("cannot use NATS; retrying", connection=self._name, problem=problem)
            last_problem = problem
            await asyncio.sleep(_RECONNECT_SECONDS * random.uniform(0.5, 1.5))
            # Each attempt leaves a client in reference cycles, and a process that is waiting for
            # NATS allocates too little to set off a collection. The youngest generation is cheap.
            gc.collect(0)

    async def _run_connection(self) -> None:
        closed = asyncio.Event()

        async def on_closed() -> None:
            closed.set()

        async def on_error(error: Exception) -> None:
            if self.connected.is_set():
                log.warning("NATS reported a problem", connection=self._name, problem=str(error))

        client: Any = _Client()
        url = random.choice(self._urls)
        try:
            await client.connect(
                url,
                **_login(url),
                tls=self._tls,
                name=self._name,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=2,
                ping_interval=2,
                max_outstanding_pings=3,
                closed_cb=on_closed,
                error_cb=on_error,
            )
            for subject, handler in self._handlers.items():
                await client.subscribe(subject, cb=_logging_errors(handler))
            self.max_payload = client.max_payload
            self.distrust = None
            self.connected.set()
            log.debug("connected to NATS", connection=self._name)
            for callback in self.on_connect:
                callback()
            await first_to_end(self._flush_outbox(client), closed.wait())
        finally:
            self.connected.clear()
            self._outbox.clear()
            with suppress(NatsError, OSError):
                async with asyncio.timeout(1):
                    await client.close()

    async def _flush_outbox(self, client: Client) -> None:
        while True:
            await wait_for_event(self._has_outgoing, None)
            while self._outbox:
                subject, data, reply, headers = self._outbox.popleft()
                if len(data) > self.max_payload:
                    log.error("a message is over NATS's max_payload", subject=subject)
                else:
                    await client.publish(subject, data, reply, headers)


def _login(url: str) -> dict[str, str]:
    """nats-py would send a URL's user and password without undoing their percent-encoding."""
    parts = urlsplit(url)
    if parts.username is None or parts.password is None:
        return {}
    return {"user": unquote(parts.username), "password": unquote(parts.password)}


def _explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        problem = f"its certificate is not trusted ({error.verify_message})"
        return with_advice(problem, otherwise="check COVEY_CA_FILE")
    return str(error) or type(error).__name__


def _distrust(error: Exception) -> str | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        return with_advice(f"has a certificate that is not trusted ({error.verify_message})")
    return "refuses the password" if "authorization violation" in str(error).lower() else None


def _logging_errors(handler: Handler) -> Callable[[Msg], Any]:
    async def receive(message: Msg) -> None:
        try:
            handler(Message(message.subject, message.data, message.reply))
        except Exception:
            log.exception("could not handle a message", subject=message.subject)

    return receive
