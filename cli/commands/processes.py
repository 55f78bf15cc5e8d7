"""The commands that run one of a cluster's processes. Each imports only what it runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from covey.cli.exits import UsageError
from covey.common.background import run_until_signalled
from covey.common.telemetry import configure_logs
from covey.schemas.wording import quoted, suggest

Region = Annotated[str | None, Parameter(help="The region's name. [COVEY_REGION]")]
Redis = Annotated[str | None, Parameter(help="Redis's URL. [COVEY_REDIS_URL]")]
Nats = Annotated[str | None, Parameter(help="NATS URLs, with commas between. [COVEY_NATS_URL]")]
MetricsListen = Annotated[
    str | None,
    Parameter(help="HOST:PORT for /metrics, /healthz and /readyz. [COVEY_METRICS_LISTEN]"),
]


def controller(
    *names: str,
    region: Region = None,
    redis: Redis = None,
    nats: Nats = None,
    metrics_listen: MetricsListen = None,
    node_timeout: str | None = None,
) -> None:
    """Run controllers. A second copy of one stands by until the first is gone.

    Parameters
    ----------
    names
        The controllers to run in this process, or `all`.
    node_timeout
        How long a node may be silent before it is down. [COVEY_NODE_TIMEOUT]
    """
    from covey.controllers.main import run_controllers
    from covey.controllers.names import CONTROLLER_NAMES
    from covey.controllers.settings import ControllerSettings

    chosen = _choose_controllers(names, CONTROLLER_NAMES)
    settings = ControllerSettings.load(
        region=region,
        redis_url=redis,
        nats_url=nats,
        metrics_listen=metrics_listen,
        node_timeout=node_timeout,
    )
    configure_logs(chosen[0] if len(chosen) == 1 else "controllers", settings.log_level)
    run_until_signalled(run_controllers(settings, chosen))


def _choose_controllers(names: Sequence[str], known: Sequence[str]) -> list[str]:
    choices = [*known, "all"]
    if not names:
        raise UsageError(f"name the controllers to run; {suggest('', choices)}")
    for name in names:
        if name not in choices:
            raise UsageError(f"there is no controller {quoted(name)}; {suggest(name, choices)}")
    return [name for name in known if name in names or "all" in names]


def api(
    *,
    listen: str | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    allow_plain_http: bool = False,
    region: Region = None,
    redis: Redis = None,
    nats: Nats = None,
) -> None:
    """Run the HTTP API. COVEY_ADMIN_TOKEN holds the first admin's token.

    COVEY_AGENT_URL and COVEY_PEER_URL hold the NATS URLs, with their credentials, that new nodes
    and other regions are to use.

    Parameters
    ----------
    listen
        HOST:PORT, by default 127.0.0.1:7700. [COVEY_LISTEN]
    tls_cert
        The certificate to serve HTTPS with, as PEM. [COVEY_TLS_CERT]
    tls_key
        Its private key. [COVEY_TLS_KEY]
    allow_plain_http
        Serve without TLS off loopback, behind a proxy that adds it. [COVEY_ALLOW_PLAIN_HTTP]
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


def agent(
    *,
    name: str | None = None,
    directory: Annotated[Path | None, Parameter(name="--dir")] = None,
    join: str | None = None,
    join_token: str | None = None,
    address: str | None = None,
    label: list[str] | None = None,
    cpu: str | None = None,
    memory: str | None = None,
    disk: str | None = None,
    allow: list[str] | None = None,
    docker_socket: str | None = None,
    region: Region = None,
    nats: Nats = None,
    metrics_listen: MetricsListen = None,
) -> None:
    """Run a node's agent. Its tasks keep running when it stops.

    Parameters
    ----------
    name
        The node's name. [COVEY_NODE_NAME]
    directory
        Where the node's key, tasks and logs are kept. [COVEY_AGENT_DIR]
    join
        From `covey node invite`. It is remembered, so later starts do without it. Other users
        can see a flag, so prefer the variable. [COVEY_JOIN]
    join_token
        From `covey node join-token`, for a node that is given --nats instead of --join.
        [COVEY_JOIN_TOKEN]
    address
        The address at which others reach this node's tasks. [COVEY_NODE_ADDRESS]
    label
        KEY=VALUE; may be repeated. [COVEY_NODE_LABELS]
    cpu
        Cores to offer to tasks. [COVEY_NODE_CPU]
    memory
        Memory to offer, such as 8Gi. [COVEY_NODE_MEMORY]
    disk
        Scratch space to offer, such as 100Gi. [COVEY_NODE_DISK]
    allow
        What tasks may use, though it amounts to root on the node: process, host-paths,
        host-network, privileged, or all. Put commas between. `process:team-a` gives one to that
        namespace only; repeat it for more namespaces. By default none. [COVEY_ALLOW]
    docker_socket
        The path of the Docker Engine's socket, or `off` to run no containers. By default it is
        looked for in the usual places. [COVEY_DOCKER_SOCKET]
    """
    from covey.agent.main import run_agent
    from covey.agent.settings import AgentSettings

    settings = AgentSettings.load(
        node_name=name,
        agent_dir=directory,
        join=join,
        join_token=join_token,
        node_address=address,
        node_labels=",".join(label) if label else None,
        node_cpu=cpu,
        node_memory=memory,
        node_disk=disk,
        allow=",".join(allow) if allow else None,
        docker_socket=docker_socket,
        region=region,
        nats_url=nats,
        metrics_listen=metrics_listen,
    )
    configure_logs("agent", settings.log_level)
    run_until_signalled(run_agent(settings))
