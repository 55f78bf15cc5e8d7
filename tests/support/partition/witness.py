"""A service that is judged by what its own processes wrote, not by what Covey says of them."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import psutil

from tests.support.paths import PROGRAMS
from tests.support.waiting import eventually

_STAMPER = str(PROGRAMS / "stamper.py")
_TIMEOUT = 60


@dataclass(frozen=True)
class Copy:
    """One process's life, on the monotonic clock that all processes of the machine share."""

    slot: str
    epoch: int
    node: str
    pid: int
    first: float
    last: float

    @property
    def alive(self):
        with suppress(psutil.Error):
            return _STAMPER in psutil.Process(self.pid).cmdline()
        return False


class Witness:
    """Its tasks run only on the nodes that `allow` has named."""

    def __init__(self, cluster, name, directory, *, grace=None, **spec):
        """With a `grace`, its tasks ignore SIGTERM and so use all of it."""
        self.name = name
        self._cluster, self._directory = cluster, directory
        directory.mkdir()
        task = {"command": [sys.executable, "-I", "-S", _STAMPER, str(directory)]}
        if grace:
            task = {"command": [*task["command"], "stubborn"], "stop": {"grace": f"{grace}s"}}
        self._spec = {
            "task": task,
            "placement": {"constraints": [f"node.labels.{name} == allowed"]},
            "restart": {"delay": "100ms"},
            "update": {"minHealthy": "0s"},
        } | spec

    def allow(self, node):
        labels = {"labels": {self.name: "allowed"}}
        self._cluster.request("PATCH", f"/v1/nodes/{node}/labels", json=labels)

    def apply(self, **env):
        self._cluster.apply(self.name, **self._spec | {"task": self._spec["task"] | {"env": env}})

    # What Covey says

    def status(self):
        """Every reading is checked, so no wait can pass over a 2 of 1."""
        status = self._cluster.service(self.name)["status"]
        assert status["ready"] <= status["running"] <= status["desired"], (self.name, status)
        return status

    def wait_status(self, **expected):
        try:
            eventually(lambda: self.status().items() >= expected.items(), _TIMEOUT)
        except AssertionError as error:
            error.add_note(f"{self.name} should read {expected}, and reads {self.status()}")
            raise

    def tasks(self):
        """Oldest first."""
        return sorted(self._cluster.tasks(self.name), key=lambda task: task["spec"]["epoch"])

    # What happened

    def copies(self):
        """Every process that there has been, in the order in which they began."""
        copies = filter(None, map(_read_copy, self._directory.iterdir()))
        return sorted(copies, key=lambda copy: copy.first)

    def wait_running(self, *, on=None, after=None):
        """A copy that writes from now on: `on` that node, and a later one than `after`."""
        now = time.monotonic()

        def running():
            self.status()
            for copy in self.copies():
                later = after is None or copy.first > after.first
                if copy.last > now and on in (None, copy.node) and later:
                    return copy
            return None

        return eventually(running, _TIMEOUT)

    def wait_gone(self, *, on):
        eventually(lambda: not any(c.alive for c in self.copies() if c.node == on), _TIMEOUT)

    def overlaps(self):
        """The pairs of copies that ran in one slot at the same time."""
        return [(old, new) for old, new in self._successions() if new.first <= old.last]

    def assert_one_at_a_time(self):
        assert not self.overlaps(), f"{self.name} ran twice at once: {self.overlaps()}"
        for old, new in self._successions():
            assert not old.alive, f"{self.name}: {old} is still there beside {new}"
            assert old.epoch < new.epoch, f"{self.name}: the epoch fell from {old} to {new}"

    def _successions(self):
        return [(old, new) for old, new in combinations(self.copies(), 2) if old.slot == new.slot]


def _read_copy(path):
    *lines, _unfinished = path.read_text().split("\n")
    if not lines:
        return None
    slot, epoch, node, pid, first = lines[0].split()
    return Copy(slot, int(epoch), node, int(pid), float(first), float(lines[-1].split()[-1]))
