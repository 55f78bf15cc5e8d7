"""The runner's enforcement of leases."""

from types import SimpleNamespace

from covey.agent.drivers.process.runner import leases
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.shared.leases import LEASE_POLL

HOUR = 3600


def test_the_runner_notices_a_suspend_long_before_its_timer_would(tmp_path, monkeypatch):
    timers, lapses, now = [], [], [0]
    monkeypatch.setattr(leases, "lease_clock", lambda: now[0])
    monkeypatch.setattr(leases.time, "monotonic", lambda: 0)
    loop = SimpleNamespace(call_at=lambda *timer: timers.append(timer))
    watch = leases.LeaseMonitor(
        RunnerFiles(tmp_path), loop, "boot", lambda *lapse: lapses.append(lapse)
    )
    watch.watch("a", HOUR)
    timers.pop()[1]()
    now[0] = 2 * HOUR
    when, tick = timers.pop()
    tick()
    assert (when, lapses) == (LEASE_POLL, [("a", HOUR)])
