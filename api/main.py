"""The API process: an HTTP server beside the bus and the cache that feed it."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager

import structlog
import uvicorn

from covey.api.context import ApiContext
from covey.api.multiregion.precheck import serve_prechecks
from covey.api.server.app import build_app
from covey.api.server.listener import Acceptor, check_protection, listen
from covey.api.settings import ApiSettings
from covey.common.background import cancel, first_to_end

log = structlog.get_logger()


async def run_api(settings: ApiSettings) -> None:
    """Serve until cancelled. Signals are left to the caller."""
    check_protection(settings)
    with listen(settings.listen) as listener:
        context = ApiContext(settings)
        serve_prechecks(context)
        config = uvicorn.Config(
            build_app(context, settings.admin_token),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=30,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        config.load()
        server = _Server(config)
        log.info(
            "serving the API",
            address=settings.listen,
            tls=bool(settings.tls_cert),
            max_streams=context.capacity.streams,
        )
        await first_to_end(
            _serve(server, context),
            Acceptor(server, listener, context.capacity.connections).run(),
            context.run(),
        )


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


async def _serve(server: _Server, context: ApiContext) -> None:
    serving = asyncio.create_task(server.serve(sockets=[]))  # The acceptor feeds it.
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        context.stop_waiting()
        try:
            await asyncio.wait([serving], timeout=0.8)
        finally:
            await cancel(serving, *server.server_state.tasks)
