"""Carries out a schedule of faults."""

import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from tests.chaos.schedule import COPIES, CUTS, REST, Fault

_TICK = 0.05
_OVERTIME = 60
_TERMS = re.compile(rb'"event": "(leading|no longer leading)".*"timestamp": "([^"]+)"')


@dataclass(frozen=True)
class Injection:
    """A fault as it was injected, on the monotonic clock."""

    fault: Fault
    target: str
    began: float
    to_leader: bool


class Injector:
    def __init__(self, rig):
        self.injections, self.crashes = [], []
        self._rig = rig
        self._active, self._free_at = {}, {}

    def run(self, faults):
        """Returns with everything undone. A fault waits for its target, for a bounded time."""
        start, waiting = time.monotonic(), list(faults)
        deadline = start + max((fault.at for fault in faults), default=0) + _OVERTIME
        while self._active or (waiting and time.monotonic() < deadline):
            time.sleep(_TICK)
            self.revive_crashed()
            now = time.monotonic()
            for lane, (fault, targets, until) in list(self._active.items()):
                if until <= now:
                    for target in targets:
                        _undo(fault, target)
                    del self._active[lane]
                    self._free_at[lane] = now + REST
            for fault in [each for each in waiting if start + each.at <= now < deadline]:
                if self._can_take(fault, now):
                    waiting.remove(fault)
                    self._inject(fault)

    def revive_crashed(self):
        for member in self._rig.members.values():
            if member.crashed:
                self.crashes.append(f"{member.name} ended by itself")
                member.start()

    def _can_take(self, fault, now):
        if fault.lane in self._active or now < self._free_at.get(fault.lane, 0):
            return False
        return fault.role not in ("agent", "runner") or self._rig.runners[fault.node].pid

    def _inject(self, fault):
        leader = self._leader(fault.role)
        if fault.both:
            targets = [self._rig.members[f"{fault.role}.{copy}"] for copy in COPIES]
        else:
            targets = [self._target(fault, leader)]
        for target in targets:
            _begin(fault, target)
        now, names = time.monotonic(), " and ".join(target.name for target in targets)
        self._active[fault.lane] = fault, targets, now + fault.seconds
        self.injections.append(Injection(fault, names, now, leader in targets))

    def _target(self, fault, leader):
        members = self._rig.members
        if fault.role == "runner":
            return self._rig.runners[fault.node]
        if fault.node:
            return members[f"agent.{fault.node}"]
        if fault.role in members:
            return members[fault.role]
        if fault.action == "kill":
            return members[f"{fault.role}.mortal"]
        return leader or members[f"{fault.role}.{COPIES[len(self.injections) % 2]}"]

    def _leader(self, role):
        """The copy that began to lead last, by the logs, which can be read during any outage."""
        began = {}
        for copy in COPIES:
            with suppress(KeyError, IndexError):
                member = self._rig.members[f"{role}.{copy}"]
                what, when = _TERMS.findall(member.log_since_start())[-1]
                if what == b"leading":
                    began[when] = member
        return began[max(began)] if began else None


def _begin(fault, target):
    if fault.action in CUTS:
        for peer in fault.peers:
            target.links[peer].set(fault.action)
    elif fault.action == "freeze":
        target.send(signal.SIGSTOP)
    else:
        target.kill()


def _undo(fault, target):
    if fault.action in CUTS:
        for peer in fault.peers:
            target.links[peer].set("open")
    elif fault.action == "freeze":
        target.send(signal.SIGCONT)
    else:
        target.start()
