"""How long a standby takes to lead, with the default lease."""

import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from redis import Redis

from bench.figures import Figure, median_of
from bench.options import Options
from covey.cli.dev.ports import Ports
from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.cluster.dev import clean_environment
from tests.support.cluster.warm import COVEY
from tests.support.servers.local import nats_in, redis_in
from tests.support.waiting import eventually


def takeover(options: Options) -> Iterator[Figure]:
    """From the signal until the standby holds every lease and has made its first passes."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = stack.enter_context(closing(Ports()))
        redis_url = stack.enter_context(redis_in(folder / "redis", ports.pick())).url
        nats_url = stack.enter_context(nats_in(folder / "nats", ports.pick())).url
        clients: Any = Redis
        redis = stack.enter_context(clients.from_url(redis_url))
        env = clean_environment() | {"COVEY_REDIS_URL": redis_url, "COVEY_NATS_URL": nats_url}
        env["COVEY_LOG_LEVEL"] = "error"

        def start_copy() -> subprocess.Popen[bytes]:
            address = f"127.0.0.1:{ports.pick()}"
            command = [*COVEY, "controller", "all", "--metrics-listen", address]
            copy = stack.enter_context(subprocess.Popen(command, env=env))
            stack.callback(copy.kill)
            eventually(lambda: _is_ready(address), 60)
            return copy

        def measure(number: signal.Signals) -> float:
            nonlocal leader
            standby = start_copy()
            before = eventually(lambda: _settled_tokens(redis))
            began = time.perf_counter()
            leader.send_signal(number)
            eventually(lambda: (now := _settled_tokens(redis)) and now.isdisjoint(before))
            leader = standby
            return time.perf_counter() - began

        leader = start_copy()
        killed = [measure(signal.SIGKILL) for _ in range(options.rounds)]
        stopped = [measure(signal.SIGTERM) for _ in range(options.rounds)]
    yield median_of("A standby takes over all controllers after kill -9", killed)
    yield median_of("A standby takes over all controllers after a clean stop", stopped)


def _settled_tokens(redis: Any) -> set[bytes]:
    """Every controller's lease token, or none while one is missing or still catching up."""
    leases: list[list[bytes]] = [lease.split(b"\t") for lease in redis.hvals("covey:leases")]
    tokens = {token for token, _, settled in leases if settled == b"1"}
    return tokens if len(tokens) == len(CONTROLLER_NAMES) else set()


def _is_ready(address: str) -> bool:
    try:
        build_opener(ProxyHandler({})).open(f"http://{address}/readyz").close()
    except OSError:
        return False
    return True
