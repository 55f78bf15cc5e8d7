"""How long tasks wait for a node, as the leading scheduler sees their placements land."""

from collections.abc import Callable
from datetime import datetime

from prometheus_client import Histogram

from covey.bus.cache.view import Change
from covey.schemas import Desired, Task

SCHEDULING_SECONDS = Histogram(
    "covey_scheduling_latency_seconds",
    "Time from when a task may start until its placement is stored",
    ["first_try"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800),
)


class PlacementTimer:
    """Listens for one term. Tasks that had to wait for capacity get a label of their own."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._released: dict[str, datetime] = {}
        """When each unplaced task left standby, by uid. The store does not record that."""
        self._first_try = SCHEDULING_SECONDS.labels("true")
        self._after_refusal = SCHEDULING_SECONDS.labels("false")

    def __call__(self, changes: list[Change] | None) -> None:
        if changes is None:
            self._released.clear()
            return
        now = self._now()
        for old, new in changes:
            if not isinstance(old, Task) or old.placement:
                continue
            uid = old.metadata.uid
            if not isinstance(new, Task) or not new.wanted:
                self._released.pop(uid, None)
            elif new.placement:
                since = self._released.pop(uid, old.spec.not_before or old.metadata.created_at)
                seconds = self._after_refusal if old.status.cause else self._first_try
                seconds.observe(max(0, (now - (since or now)).total_seconds()))
            elif old.spec.desired is Desired.STANDBY and new.spec.desired is Desired.RUNNING:
                self._released[uid] = now
