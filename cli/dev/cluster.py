"""The life of a dev cluster: clear what a killed run left, start, supervise, and stop."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from covey.cli.dev.children import Child, end_processes
from covey.cli.dev.console import say, say_dashboard_link, summary
from covey.cli.dev.directory import DevDirectory
from covey.cli.dev.ports import Ports
from covey.cli.dev.region import DevRegion
from covey.cli.dev.settings import DevOptions
from covey.cli.dev.shutdown import StopRequests, clear_nodes, shut_down
from covey.common.background import raise_open_files_limit
from covey.controllers.settings import ControllerSettings
from covey.schemas import CoveyError

_START_SECONDS = 120
_POLL_SECONDS = 0.1


class _StopRequested(Exception):
    pass


def run_cluster(options: DevOptions) -> None:
    """Run until a signal says to stop."""
    # Refuse a bad setting here, rather than in the log of every child.
    ControllerSettings.load(region=options.regions[0], node_timeout=options.node_timeout)
    raise_open_files_limit()
    directory = DevDirectory(options.directory)
    try:
        with directory.locked(), closing(Ports()) as ports:
            _Cluster(options, directory, ports).run()
    except OSError as error:
        raise CoveyError(f"cannot use {directory.root}: {error.strerror or error}") from error


class _Cluster:
    def __init__(self, options: DevOptions, directory: DevDirectory, ports: Ports) -> None:
        self._options, self._directory, self._ports = options, directory, ports
        self._stop = StopRequests()
        self._regions: list[DevRegion] = []

    def run(self) -> None:
        self._directory.unpublish()
        self._stop_leftovers()
        names = self._options.regions
        self._regions = [DevRegion(n, self._options, self._directory, self._ports) for n in names]
        nodes = [node for region in self._regions for node in region.nodes.values()]
        try:
            with suppress(_StopRequested):
                clear_nodes([n for n in self._directory.all_nodes() if n not in nodes], self._stop)
                self._start()
                self._supervise()
            say("Stopping.")
        finally:
            with suppress(OSError):
                self._directory.unpublish()
            shut_down(self._regions, nodes, self._stop)
            for region in self._regions:
                region.probe.close()
        say("Stopped. The services come back at the next start.")

    def _stop_leftovers(self) -> None:
        """Runners are left alone: the new agents take over their tasks."""
        groups = self._directory.recorded_children()
        if any(process.alive() for group in groups for process in group):
            say("Stopping the processes that an earlier covey dev left behind.")
            for group in groups:
                end_processes(group)

    def _start(self) -> None:
        say(f"Starting Covey in {self._directory.root}")
        for region in self._regions:
            region.start_servers()
        self._wait_for(DevRegion.unready_servers)
        for region in self._regions:
            region.start_control_plane()
        self._wait_for(_start_agents_once_api_answers)
        self._wait_for(self._join_the_others)
        self._wait_for(DevRegion.unready_processes)
        self._wait_for(self._unreachable_peers)
        self._publish()
        say(summary(self._options, {region.name: region.url for region in self._regions}))
        say_dashboard_link(**self._regions[0].client_entry())

    def _join_the_others(self, region: DevRegion) -> Iterator[str]:
        for other in self._regions:
            if other is not region and not region.probe.join(other.probe):
                yield "api"

    def _unreachable_peers(self, region: DevRegion) -> Iterator[str]:
        others = {other.name for other in self._regions if other is not region}
        if others and others - region.probe.reachable_regions():
            yield region.process_of("deployment-watcher")

    def _wait_for(self, unready: Callable[[DevRegion], Iterator[str]]) -> None:
        """A child that dies now would only do so again, so it ends the start."""
        self._record_children()
        deadline = time.monotonic() + _START_SECONDS
        for region in self._regions:
            while name := next(unready(region), None):
                ended = [child for child in self._children() if not child.running]
                region.readmit_deleted_nodes()
                self._record_children()
                for child in ended:
                    if not child.running:
                        raise CoveyError(f"the cluster cannot start: {child.exit_message()}")
                if time.monotonic() > deadline:
                    late = region.children[name]
                    raise CoveyError(
                        f"{late.title} is not ready after {_START_SECONDS}s. {late.last_lines()}"
                    )
                self._pause()

    def _supervise(self) -> None:
        while True:
            self._pause()
            for child in self._children():
                if message := child.keep_running():
                    say(message)
            for region in self._regions:
                for fault in region.new_faults():
                    say(fault)
            self._record_children()
            self._publish()

    def _pause(self) -> None:
        time.sleep(_POLL_SECONDS)
        if self._stop.requested:
            raise _StopRequested

    def _children(self) -> list[Child]:
        return [child for region in self._regions for child in region.children.values()]

    def _record_children(self) -> None:
        """The servers go last, so that the controllers can give up their leases."""
        servers = [child for region in self._regions for child in region.named("redis", "nats")]
        clients = [child for child in self._children() if child not in servers]
        self._directory.record_children(
            [[child.id for child in group if child.id] for group in (clients, servers)]
        )

    def _publish(self) -> None:
        self._directory.publish(
            client={"regions": {region.name: region.client_entry() for region in self._regions}},
            cluster={
                "pid": os.getpid(),
                "regions": {region.name: region.cluster_entry() for region in self._regions},
            },
        )


def _start_agents_once_api_answers(region: DevRegion) -> Iterator[str]:
    if token := region.probe.join_token():
        region.start_agents(token)
    else:
        yield "api"
