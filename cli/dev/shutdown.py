"""Stopping a cluster so that no task is replaced, and the store knows that each has ended."""

import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from covey.agent.drivers.docker.shutdown import remove_containers, stop_containers
from covey.agent.drivers.process.runner.control import runner_pid, stop_runner
from covey.agent.network.leave import leave_network
from covey.cli.dev.children import stop_children
from covey.cli.dev.console import say
from covey.cli.dev.region import DevRegion
from covey.schemas import CoveyError

_REPEAT_SECONDS = 1.0


class StopRequests:
    """A signal only sets a flag here, so it never interrupts a step."""

    def __init__(self) -> None:
        self._first: float | None = None
        self.forced = False
        """Whether the user has asked again, which kills tasks at once."""
        signal.signal(signal.SIGINT, self._take)
        signal.signal(signal.SIGTERM, self._take)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is under nohup.
            signal.signal(signal.SIGHUP, self._take)

    @property
    def requested(self) -> bool:
        return self._first is not None

    def _take(self, *_: object) -> None:
        # One Ctrl-C can arrive twice: from the terminal, and passed on by a wrapper script.
        if self._first is None:
            self._first = time.monotonic()
        elif time.monotonic() - self._first > _REPEAT_SECONDS:
            self.forced = True


_REPORT_SECONDS = 15.0
_QUIET_SECONDS = 3.0


def shut_down(regions: Sequence[DevRegion], nodes: Sequence[Path], stop: StopRequests) -> None:
    children = [child for region in regions for child in region.children.values()]
    for child in children:
        if child.id:
            child.id.send(signal.SIGCONT)
    try:
        _stop_and_record_tasks(regions, nodes, stop)
    finally:
        stop_children([agent for region in regions for agent in region.agents])
        # An agent replaces a runner that has ended, so only now do the runners stay stopped.
        clear_nodes(nodes, stop)
        stop_children([c for region in regions for c in region.controllers + region.named("api")])
        stop_children(children)


def _stop_and_record_tasks(
    regions: Sequence[DevRegion], nodes: Sequence[Path], stop: StopRequests
) -> None:
    stop_children([c for region in regions for c in region.controllers if c.name != "dispatcher"])
    awaited = {region: tasks for region in regions if (tasks := _reportable_tasks(region))}
    if not awaited:
        return
    for region in awaited:
        if not any(child.running for child in region.named("dispatcher")):
            region.start_controller("dispatcher")
    _stop_tasks(nodes, stop, stop_containers)
    deadline = time.monotonic() + _REPORT_SECONDS
    for region, tasks in awaited.items():
        while tasks & _reportable_tasks(region):
            if stop.forced or time.monotonic() > deadline:
                return  # The agents have the exits on disk, and report them at the next start.
            time.sleep(0.05)


def _reportable_tasks(region: DevRegion) -> set[str]:
    servers = region.named("redis", "nats", "api")
    reporting = {agent.name.removeprefix("agent/") for agent in region.agents if agent.running}
    if reporting and all(child.running for child in servers):
        return region.probe.live_tasks(reporting)
    return set()


def clear_nodes(nodes: Sequence[Path], stop: StopRequests) -> None:
    """Leave no task, runner, container or network of these nodes, whose agents are stopped."""
    _stop_tasks(nodes, stop, remove_containers)
    problems: set[str] = set()
    for node in nodes:
        try:
            leave_network(node)
        except (CoveyError, OSError) as error:
            problems.add(str(error))
    for problem in sorted(problems):
        say(problem)


def _stop_tasks(
    nodes: Sequence[Path],
    stop: StopRequests,
    end_containers: Callable[[Path, Callable[[], bool]], None],
) -> None:
    """Stop these nodes' tasks, each with its own grace unless the user forces the stop."""
    with ThreadPoolExecutor(2 * len(nodes) or 1) as pool:
        stopping = [pool.submit(stop_runner, node) for node in nodes]
        stopping += [pool.submit(end_containers, node, lambda: stop.forced) for node in nodes]
        if wait(stopping, timeout=0 if stop.forced else _QUIET_SECONDS).not_done:
            say("Waiting for tasks to end within their stop.grace. Ctrl-C again kills them.")
        while wait(stopping, timeout=0.1).not_done:
            if stop.forced:
                for node in nodes:
                    _kill_tasks(node)
    for outcome in stopping:
        if error := outcome.exception():
            say(str(error))


def _kill_tasks(node: Path) -> None:
    if pid := runner_pid(node):
        with suppress(psutil.Error):
            for process in psutil.Process(pid).children(recursive=True):
                process.kill()
