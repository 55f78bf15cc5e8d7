"""The agent's own metrics of its network."""

from prometheus_client import Counter, Histogram

APPLY_SECONDS = Histogram(
    "covey_network_apply_duration_seconds",
    "Time for the back end to apply a change.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
REPAIRS = Counter(
    "covey_network_repairs", "Times that the agent restored what something else had changed."
)
