"""`covey controller`."""

from collections.abc import Sequence

from covey.cli.exits import UsageError
from covey.cli.options import MetricsListen, Nats, OwnRegion, Redis
from covey.common.background import run_until_signalled
from covey.common.telemetry import configure_logs
from covey.schemas.errors import quoted, suggest


def controller(
    *names: str,
    region: OwnRegion = None,
    redis: Redis = None,
    nats: Nats = None,
    metrics_listen: MetricsListen = None,
    node_timeout: str | None = None,
) -> None:
    """Run controllers. Extra copies of a controller stand by, and take over if its leader fails.

    Args:
        names: The controllers to run in this process, or `all`.
        node_timeout: How long a node may miss heartbeats before it is marked down.
            [COVEY_NODE_TIMEOUT]
    """
    from covey.controllers.main import run_controllers
    from covey.controllers.registry import CONTROLLER_NAMES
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
