"""The built-in controllers' names, for those who need no more than that."""

CONTROLLER_NAMES = (
    "replicated-orchestrator",
    "global-orchestrator",
    "scheduler",
    "dispatcher",
    "deployment-watcher",
    "status",
    "reaper",
    "relay",
)
