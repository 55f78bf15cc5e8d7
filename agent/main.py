"""An agent process. When it stops, its tasks run on."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import structlog

from covey.agent.drivers.docker.engine.finder import EngineFinder
from covey.agent.drivers.shared.files import try_lock
from covey.agent.network.backends import Backends
from covey.agent.network.files import NetworkFiles
from covey.agent.network.manager import NetworkManager
from covey.agent.node.clones import disown_copied_tasks
from covey.agent.node.identity import has_identity, load_identity, place_of
from covey.agent.node.invitation import (
    check_invitation,
    fetch_join_token,
    keep_invitation,
    with_invitation,
)
from covey.agent.node.machine import describe_machine, outbound_address
from covey.agent.session.connection import DispatcherClient
from covey.agent.settings import AgentSettings
from covey.agent.tasks.supervisor import Supervisor
from covey.bus.messaging.client import Messenger
from covey.common.background import first_to_end
from covey.common.telemetry import serve_telemetry
from covey.schemas import CoveyError

log = structlog.get_logger()

_ENGINE_POLL = 2.0


async def run_agent(settings: AgentSettings) -> None:
    """Run until cancelled."""
    directory = settings.agent_dir.absolute()
    with _locked(directory):
        settings = with_invitation(settings, directory)
        if settings.fetch_join_token and not (settings.join_token or has_identity(directory)):
            settings = settings.model_copy(update={"join_token": await fetch_join_token(settings)})
        node = settings.node_name
        identity = load_identity(directory, node, settings.join_token)
        disown_copied_tasks(directory)
        check_invitation(settings, identity, directory)
        if not identity.joined:  # After joining, an invitation is kept only once it has worked.
            keep_invitation(settings, directory)
        info, outbound = describe_machine(settings), outbound_address(settings)
        NetworkFiles(directory).claim(identity.private_key)
        backends = Backends(
            directory=directory.resolve(),
            node=node,
            address=info.address,
            cluster=lambda: identity.token.cluster.hex(),
            engine=EngineFinder(directory, settings.docker_socket),
            mtu=settings.network_mtu,
        )
        network = NetworkManager(backends, settings.network, outbound)
        network.changed = lambda: client.network_changed() if client else None
        if identity.removed:
            network.retire()

        def joined() -> None:
            nonlocal identity
            assert client
            log.info("joined", node=node, cluster=client.cluster.hex())
            keep_invitation(settings, directory)
            if not identity.joined:
                token = identity.token._replace(cluster=client.cluster)
                identity = replace(identity, joined=True, join_token=str(token))
                identity.save(directory)

        def removed() -> None:
            log.error(
                "this node was deleted from the cluster, so its tasks are stopped; to join as a "
                "new node, stop the agent and delete its directory",
                directory=str(directory),
            )
            network.retire()
            if not identity.removed:
                replace(identity, joined=True, removed=True).save(directory)

        client: DispatcherClient | None = None
        supervisor = Supervisor(
            directory,
            node=node,
            address=info.address,
            outbound=outbound,
            region=settings.region,
            # A session begins with every report, so none is lost before there is a client.
            report=lambda report: client.report(report) if client else None,
            on_conditions=lambda conditions: client.set_conditions(conditions) if client else None,
            allows=frozenset(info.allows),
            best_effort=settings.best_effort,
            docker_socket=settings.docker_socket,
            network=network,
        )
        engine = supervisor.drivers.engine

        async def stay_connected(*, docker: bool, problem: str | None = None) -> None:
            nonlocal client
            offer = replace(
                info,
                drivers=(*info.drivers, "docker") if docker else info.drivers,
                driver_problems={"docker": problem} if problem else {},
                enforces_limits=supervisor.drivers.process.enforces_limits,
                enforces_read_only=supervisor.drivers.process.enforces_read_only,
            )
            if problem:
                log.warning("this node runs no containers", reason=problem)
            elif not offer.drivers:
                log.warning("this node can run nothing; start Docker, or give --allow process")
            messenger = Messenger(settings.nats_url, f"agent/{node}", settings.ca_file)
            known = load_identity(directory, node, settings.join_token)
            client = DispatcherClient(
                messenger,
                settings.region,
                known,
                offer,
                supervisor,
                joined,
                removed,
                place=place_of(directory),
                volumes=supervisor.volumes,
                network=network,
            )
            client.set_conditions(supervisor.conditions)
            await first_to_end(messenger.run(), client.run())

        async def offer_drivers() -> None:
            while not (engine.off or await engine.offers_containers()):
                problem = await engine.problem()
                connected = stay_connected(docker=False, problem=problem)
                await first_to_end(connected, _engine_changes(engine, problem))
                log.info("the Docker Engine's state has changed; joining again to say so")
            await stay_connected(docker=not engine.off)

        async def run_network_and_session() -> None:
            await network.open()
            await first_to_end(network.run(), offer_drivers())

        await supervisor.open()
        await first_to_end(
            supervisor.run(),
            run_network_and_session(),
            serve_telemetry(
                settings.metrics_listen, lambda: client.unready() if client else "starting"
            ),
        )


def leave_machine(directory: Path) -> None:
    """Stop a stopped agent's tasks, and remove its containers and network. Its volumes stay."""
    from covey.agent.drivers.docker.shutdown import remove_containers
    from covey.agent.drivers.process.runner.control import stop_runner
    from covey.agent.network.leave import leave_network

    if not has_identity(directory):
        raise CoveyError(f"{directory} is not a node's directory; give the agent's --dir")
    with _locked(directory):
        disown_copied_tasks(directory)
        stop_runner(directory)
        remove_containers(directory)
        leave_network(directory)


async def _engine_changes(engine: EngineFinder, problem: str | None) -> None:
    while not await engine.answers() and await engine.problem() == problem:  # noqa: ASYNC110
        await asyncio.sleep(_ENGINE_POLL)


@contextmanager
def _locked(directory: Path) -> Generator[None]:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "agent.lock").open("w")
    except OSError as error:
        raise CoveyError(f"cannot use {directory}: {error.strerror}; give another --dir") from error
    with lock:
        if not try_lock(lock):
            raise CoveyError(f"another agent is using {directory}; stop it first")
        yield
