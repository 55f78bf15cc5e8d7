"""Structured logs, and the small HTTP server for a process's metrics and health."""

import asyncio
import logging
import sys
from collections.abc import Callable
from contextlib import suppress

import structlog
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from covey.schemas import CoveyError


class _Logger(structlog.WriteLogger):
    """A line that cannot be written, as on a full disk, is lost, and the process goes on."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    log = debug = info = warn = warning = fatal = failure = err = error = critical = exception = msg


def configure_logs(process: str, level: str = "info") -> None:
    """Log to stderr: readable lines on a terminal, and one JSON object a line elsewhere."""
    processors = structlog.processors
    renderers = (
        [structlog.dev.ConsoleRenderer()]
        if sys.stderr.isatty()
        else [processors.format_exc_info, processors.JSONRenderer(default=str)]
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.TimeStamper(fmt="iso"),
            *renderers,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        logger_factory=lambda *_: _Logger(sys.stderr),
        cache_logger_on_first_use=True,
    )
    structlog.contextvars.bind_contextvars(process=process)
    # nats-py's way of starting TLS makes asyncio warn, in plain text, as each connection ends.
    logging.getLogger("asyncio").addFilter(lambda record: "eof_received" not in str(record.msg))


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise CoveyError(f'"{address}" is not an address to listen on; write it as HOST:PORT')
    return host.strip("[]") or "127.0.0.1", int(port)


async def serve_telemetry(address: str | None, unready: Callable[[], str | None]) -> None:
    """Serve `/metrics`, `/healthz` and `/readyz` until cancelled; with no address, just wait.

    It runs on the process's event loop, so an answer shows that the loop is turning.
    `unready` says why the process is not ready, or None when it is.
    """

    def answer(path: bytes) -> tuple[str, str, bytes]:
        if path == b"/metrics":
            return "200 OK", CONTENT_TYPE_LATEST, generate_latest()
        if path == b"/readyz" and (reason := unready()):
            return "503 Service Unavailable", "text/plain", f"{reason}\n".encode()
        if path in (b"/healthz", b"/readyz"):
            return "200 OK", "text/plain", b"ok\n"
        return "404 Not Found", "text/plain", b"not found\n"

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, IndexError, asyncio.LimitOverrunError):
            async with asyncio.timeout(5):
                request = await reader.readuntil(b"\r\n\r\n")
                status, content_type, body = answer(request.split()[1].partition(b"?")[0])
                head = f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n"
                head += f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
                writer.write(head.encode() + body)
                await writer.drain()
        writer.close()

    if address is None:
        await asyncio.Event().wait()
        return
    host, port = split_address(address)
    try:
        # With no host, asyncio listens on each family that the machine has.
        server = await asyncio.start_server(handle, None if host == "::" else host, port)
    except OSError as error:
        raise CoveyError(f"cannot listen on {address}: {error.strerror}") from error
    try:
        await asyncio.Event().wait()
    finally:
        server.close()
