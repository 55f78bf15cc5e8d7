"""An agent process. When it stops, its tasks run on."""

import fcntl
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import structlog

from ..bus.background import first_to_end
from ..bus.messenger import Messenger
from ..bus.telemetry import serve_telemetry
from ..schemas import CoveyError
from .identity import load_identity
from .link import Link
from .machine import describe_machine
from .settings import AgentSettings
from .supervisor import Supervisor

log = structlog.get_logger()


async def run_agent(settings: AgentSettings) -> None:
    """Run until cancelled."""
    directory, node = settings.agent_dir.absolute(), settings.node_name
    with _sole_use_of(directory):
        identity = load_identity(directory, node, settings.join_token)
        info = describe_machine(settings)

        def joined() -> None:
            log.info("joined", node=node, cluster=identity.token.cluster.hex())
            if not identity.joined:
                replace(identity, joined=True).save(directory)

        def removed() -> None:
            log.error(
                "this node was deleted from the cluster, so its tasks are stopped; to join as a "
                "new node, stop the agent and delete its directory",
                directory=str(directory),
            )
            if not identity.removed:
                replace(identity, joined=True, removed=True).save(directory)

        supervisor = Supervisor(
            directory,
            node=node,
            address=info.address,
            region=settings.region,
            report=lambda report: link.report(report),
        )
        messenger = Messenger(settings.nats_url, f"agent/{node}")
        link = Link(messenger, settings.region, identity, info, supervisor, joined, removed)
        await supervisor.open()
        await first_to_end(
            supervisor.run(),
            messenger.run(),
            link.run(),
            serve_telemetry(settings.metrics_listen, link.unready),
        )


@contextmanager
def _sole_use_of(directory: Path) -> Generator[None]:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "agent.lock").open("w")
    except OSError as error:
        raise CoveyError(f"cannot use {directory}: {error.strerror}; give another --dir") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CoveyError(f"another agent is using {directory}") from None
        yield
