"""What a writer tells Prometheus about its commits."""

import time
from collections.abc import Generator
from contextlib import contextmanager

from prometheus_client import Counter, Histogram

from covey.bus.errors import Conflict, Refused, Unavailable

_COMMITS = Counter(
    "covey_commits",
    "Commits, by result: ok, conflict, refused or unavailable",
    ["writer", "result"],
)
_COMMIT_SECONDS = Histogram(
    "covey_commit_duration_seconds",
    "Time for Redis to answer a commit, or to be given up on",
    ["writer"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)


@contextmanager
def measured_commit(writer: str) -> Generator[None]:
    began, result = time.monotonic(), None
    try:
        yield
        result = "ok"
    except Refused as refusal:
        result = "conflict" if isinstance(refusal, Conflict) else "refused"
        raise
    except Unavailable:
        result = "unavailable"
        raise
    finally:
        if result:
            _COMMIT_SECONDS.labels(writer).observe(time.monotonic() - began)
            # The others are there at zero, since `rate` misses a series' first step.
            for each in ("ok", "conflict", "refused", "unavailable"):
                _COMMITS.labels(writer, each).inc(each == result)
