"""Traffic by name from a container on one node to a container on another."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from bench.figures import COVEY, Figure, Unit, median_of
from bench.network.sides import SWARM, Side, covey, require, swarm
from bench.options import Options
from tests.support.network.traffic import Capture, ask, reach, resolve

_ENCRYPTED = "encrypted"
_SERVERS = ["sh", "-c", "iperf3 --server --daemon && exec peer serve 80"]


class _Pair:
    def __init__(self, side: Side, encrypted: bool) -> None:
        side.start("client", 0)
        side.start("server", 1, command=_SERVERS)
        self._client, self._far = side.container("client"), side.nodes[1]
        reach(self._client, "server")
        with Capture(self._far) as capture:
            ask(self._client, "server", text="in the clear")
        if capture.holds(b"in the clear") == encrypted:
            raise RuntimeError(f"a capture shows that encryption is not {encrypted}")

    def throughput(self, seconds: int) -> float:
        """One TCP stream, as its receiver counts it."""
        before = self._arrived("rx_bytes")
        report = self._client.run("iperf3", "--client", "server", "--time", seconds, "--json")
        received = json.loads(report)["end"]["sum_received"]
        if self._arrived("rx_bytes") - before < received["bytes"]:
            raise RuntimeError("the stream did not cross the link between the nodes")
        return received["bits_per_second"]

    def connections(self, seconds: int, host: str = "server") -> float:
        """One after another: a lookup, a connection, a request and its answer."""
        before = self._arrived("rx_packets")
        answered, failed = map(int, self._client.run("peer", "rate", host, 80, seconds).split())
        if failed or self._arrived("rx_packets") - before < answered:
            raise RuntimeError(f"{failed} connections failed, or {answered} did not all cross")
        return answered / seconds

    def connections_without_lookups(self, seconds: int) -> float:
        return self.connections(seconds, *resolve(self._client, "server"))

    def _arrived(self, counter: str) -> int:
        return int(self._far.path(f"/sys/class/net/eth0/statistics/{counter}").read_text())


_WORK: dict[str, tuple[Callable[[_Pair, int], float], Unit]] = {
    "Throughput by name across nodes": (_Pair.throughput, "bit/s"),
    "New connections by name across nodes": (_Pair.connections, "/s"),
    "New connections across nodes, with one lookup": (_Pair.connections_without_lookups, "/s"),
}


def across_nodes(options: Options) -> Iterator[Figure]:
    require("iperf3")
    with ExitStack() as stack:
        plain = stack.enter_context(covey(2, "iperf3", encrypted=False))
        pairs = {COVEY: _Pair(plain, False)}
        if options.peers:
            pairs[SWARM] = _Pair(stack.enter_context(swarm(2, options.patience, "iperf3")), False)
        encrypted = stack.enter_context(covey(2, "iperf3"))
        pairs[_ENCRYPTED] = _Pair(encrypted, True)
        wireguard = encrypted.world.nodes()[0]["status"]["network"]["wireguard"]
        for row, (measure, unit) in _WORK.items():
            samples: dict[str, list[float]] = defaultdict(list)
            for turn in range(options.rounds):
                for who in sorted(pairs, reverse=turn % 2 == 0):
                    samples[who].append(measure(pairs[who], options.traffic_seconds))
            for who in pairs:
                if who == _ENCRYPTED:
                    yield median_of(f"{row}, encrypted", samples[who], note=wireguard, unit=unit)
                else:
                    yield median_of(f"{row}, unencrypted", samples[who], who, unit=unit)
