"""`covey api`."""

from pathlib import Path

from covey.cli.options import Nats, OwnRegion, Redis
from covey.common.background import run_until_signalled
from covey.common.telemetry import configure_logs


def api(
    *,
    listen: str | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    allow_plain_http: bool = False,
    region: OwnRegion = None,
    redis: Redis = None,
    nats: Nats = None,
) -> None:
    """Run the HTTP API. COVEY_ADMIN_TOKEN holds the first admin's token.

    COVEY_AGENT_URL and COVEY_PEER_URL hold the NATS URLs, with their credentials, that new nodes
    and other regions are to use.

    Args:
        listen: HOST:PORT, by default 127.0.0.1:7700. [COVEY_LISTEN]
        tls_cert: The certificate to serve HTTPS with, as PEM. [COVEY_TLS_CERT]
        tls_key: Its private key. [COVEY_TLS_KEY]
        allow_plain_http: Allow plain HTTP beyond loopback, behind a proxy that adds TLS.
            [COVEY_ALLOW_PLAIN_HTTP]
    """
    from covey.api.main import run_api
    from covey.api.settings import ApiSettings

    settings = ApiSettings.load(
        listen=listen,
        tls_cert=tls_cert,
        tls_key=tls_key,
        allow_plain_http=allow_plain_http or None,
        region=region,
        redis_url=redis,
        nats_url=nats,
    )
    configure_logs("api", settings.log_level)
    run_until_signalled(run_api(settings))
