"""The work that goes on during the faults: rollouts, and a stream of writes."""

import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx2

from tests.support.partition import witness
from tests.support.paths import PROGRAMS
from tests.support.waiting import eventually

STAMPER = str(PROGRAMS / "stamper.py")
LEDGERS = [f"ledger-{number}" for number in range(8)]
"""Services with no tasks. They are written over and over, so the store has no cause to grow."""

_LONGEST_ROLLOUT = 20
_TIMEOUT = 2


@dataclass(frozen=True)
class Profile:
    policy: str
    side: str
    replicas: int | None
    """None for a global service."""
    order: str | None = None
    """None if it is never updated."""


SERVICES = {
    "steady": Profile("replace", "sheltered", 2),
    "stop-first": Profile("replace", "sheltered", 3, "stop-first"),
    "start-first": Profile("replace", "sheltered", 2, "start-first"),
    "daemon": Profile("replace", "sheltered", None, "stop-first"),
    "roaming": Profile("replace", "exposed", 3, "start-first"),
    "roaming-daemon": Profile("replace", "exposed", None),
    "roaming-steady": Profile("replace", "exposed", 3),
    "fenced": Profile("fence", "exposed", 3, "stop-first"),
    "fenced-steady": Profile("fence", "exposed", 3),
}


@dataclass(frozen=True)
class Write:
    """Each attempt has a number of its own, which it stores in the label `write`."""

    service: str
    number: int
    acknowledged: bool


@dataclass(frozen=True)
class Read:
    service: str
    expected: int
    """The last acknowledged write."""
    found: int | None


@dataclass(frozen=True)
class TaskRun:
    """What one process of a task wrote down."""

    service: str
    release: int
    copy: witness.Copy


class Workload:
    def __init__(self, rig, timing):
        self.writes, self.reads, self.errors = [], [], []
        self._rig, self._timing = rig, timing
        self._records = rig.directory / "records"
        self._numbers, self._acknowledged = itertools.count(1), {}
        self._stop = threading.Event()

    def deploy(self):
        for name in SERVICES:
            eventually(lambda name=name: self._write(self._rig.http, name), 120)

    @contextmanager
    def running(self):
        """Each copy of the API has writers of its own, and each service has one writer."""
        apis, rolled = self._rig.apis, [name for name, profile in SERVICES.items() if profile.order]
        with ThreadPoolExecutor(2 * len(apis)) as pool:
            threads = [
                pool.submit(work, url, names[index :: len(apis)])
                for work, names in ((self._rewrite, LEDGERS), (self._roll, rolled))
                for index, url in enumerate(apis)
            ]
            try:
                yield
            finally:
                self._stop.set()
        for thread in threads:
            thread.result()

    def read_back(self):
        for name in self._acknowledged:
            eventually(lambda name=name: self._read(self._rig.http, name), 120)

    def runs(self):
        paths = self._records.glob("*/*/*")
        copies = ((path.parent, witness._read_copy(path)) for path in paths)
        return [TaskRun(home.parent.name, int(home.name), copy) for home, copy in copies if copy]

    def _rewrite(self, url, names):
        with self._rig.client(url, _TIMEOUT) as client:
            for name in itertools.cycle(names):
                self._read(client, name)
                self._write(client, name)
                if self._stop.wait(0.15):
                    return

    def _roll(self, url, names):
        """A rollout is followed by the next once it is done, or overtaken if it is stuck."""
        began = dict.fromkeys(names, time.monotonic())
        with self._rig.client(url, _TIMEOUT) as client:
            for name in itertools.cycle(names):
                health = self._read(client, name)
                overdue = time.monotonic() > began[name] + _LONGEST_ROLLOUT
                if (overdue or health == "healthy") and self._write(client, name):
                    began[name] = time.monotonic()
                if self._stop.wait(0.5):
                    return

    def _write(self, client, name):
        number = next(self._numbers)
        metadata = {"name": name, "labels": {"write": str(number)}}
        manifest = {"apiVersion": "covey/v1", "kind": "Service", "metadata": metadata}
        response = self._send(
            client, "PUT", name, json=manifest | {"spec": self._spec(name, number)}
        )
        acknowledged = response is not None and response.is_success
        self.writes.append(Write(name, number, acknowledged))
        if acknowledged:
            self._acknowledged[name] = number
        return acknowledged

    def _read(self, client, name):
        """The service's health, or None if there is no answer."""
        if name not in self._acknowledged:
            return None
        response = self._send(client, "GET", name)
        if response is None or response.status_code not in (200, 404):
            return None
        document = response.json()
        found = int(document["metadata"]["labels"]["write"]) if response.is_success else None
        self.reads.append(Read(name, self._acknowledged[name], found))
        return document["status"]["health"] if response.is_success else "missing"

    def _send(self, client, method, name, **options):
        with suppress(httpx2.TransportError):
            response = client.request(method, f"/v1/namespaces/default/services/{name}", **options)
            if not response.is_success and response.status_code != 503:
                self.errors.append(f"{method} {name}: {response.status_code} {response.text}")
            return response
        return None

    def _spec(self, name, number):
        if name in LEDGERS:
            return {"replicas": 0, "task": {"command": ["true"]}}
        profile, records = SERVICES[name], self._records / name / str(number)
        records.mkdir(parents=True)
        command = [sys.executable, "-I", "-S", STAMPER, str(records)]
        disconnect = {"policy": profile.policy}
        if profile.policy == "fence":
            command.append("stubborn")  # So a successor that did not wait out the grace overlaps.
            disconnect["after"] = f"{self._timing.fence}s"
        return ({"replicas": profile.replicas} if profile.replicas else {"mode": "global"}) | {
            "task": {"command": command, "stop": {"grace": "500ms"}},
            "placement": {"constraints": [f"node.labels.side == {profile.side}"]},
            "restart": {"delay": "100ms", "maxDelay": "1s"},
            "update": {
                "minHealthy": "200ms",
                "order": profile.order or "stop-first",
                "onFailure": "halt",
            },
            "disconnect": disconnect,
        }
