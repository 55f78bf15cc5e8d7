"""The invariants that the simulation checks, and how a check reports a violation."""

from covey.schemas import Task
from tests.support.simulation.describe import describe

REACHES = "an assigned task reaches its node"
TRUTH = "status tells the truth"
SLOT = "a slot means what it says"
IN_PLACE = "an in-place update keeps what the task holds"
REGIONS = "regions start as the user expects"
FORWARD = "states only move forward"
CAPACITY = "no node is overcommitted"
PORTS = "no port is given twice"
CONVERGES = "the cluster converges"
QUIET = "a converged cluster writes nothing"
KEPT = "what works is stopped only for what can replace it"
SILENCE = "nothing is replaced when all nodes go silent together"
GOOD = "a version is good only once it has run"
RERUN = "a rollback reruns nothing that had ended"
SAME = "a version is the same build everywhere"
UNIQUE = "no address is held twice"
LEAKS = "no address leaks"
TABLE = "every node's table follows the store"
ONCE = "a slot starts no more often than its retries allow"
FIRING = "each firing has one run"
OUTCOME = "a run's status tells the truth"
HOOK = "a hook runs before its version, and only for an apply"
OVERLAP = "runs do not overlap"
ORDER = "nothing starts before what it depends on"
ADOPTED = "a task that the store forgot is adopted"
HOME = "a shared volume is one directory"
RENAMED = "a new service does not overlap a deleted one on a volume"


class Violation(Exception):
    def __init__(self, invariant, how):
        super().__init__(f"{invariant}: {how}")


def require(holds, invariant, how, *about):
    if not holds:
        raise Violation(invariant, "; ".join([how, *map(describe, about)]))


def tasks_of(view, service):
    return [t for t in view.all(Task).values() if t.metadata.owner_uid == service.metadata.uid]
