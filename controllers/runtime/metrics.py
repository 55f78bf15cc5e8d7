"""What each controller process tells Prometheus about itself."""

from prometheus_client import Counter, Gauge, Histogram

RECONCILES = Counter(
    "covey_reconcile", "Keys reconciled, by result: ok, conflict or error", ["controller", "result"]
)
RECONCILE_SECONDS = Histogram(
    "covey_reconcile_duration_seconds",
    "Time to decide and commit one batch of keys",
    ["controller"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
QUEUE_DEPTH = Gauge("covey_workqueue_depth", "Keys waiting to be reconciled", ["controller"])
WATCH_LAG = Gauge("covey_watch_lag_commits", "Known commits not yet in the cache", ["controller"])
LEADER = Gauge("covey_leader", "1 while this process leads the controller", ["controller"])
