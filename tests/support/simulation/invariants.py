"""What the simulation holds Covey to, and how a check says that it does not hold."""

from covey.schemas import Task
from tests.support.simulation.describe import describe

REACHES = "an assigned task reaches its node"
TRUTH = "status tells the truth"
SLOT = "a slot means what it says"
IN_PLACE = "an in-place update keeps what the task holds"
REGIONS = "regions start as the user expects"
FORWARD = "states only move forward"
ROOM = "no node is overcommitted"
PORTS = "no port is given twice"
CONVERGES = "the cluster converges"
QUIET = "a converged cluster writes nothing"
KEPT = "what works is stopped only for what can replace it"
SILENCE = "nothing is replaced when all nodes go silent together"
GOOD = "a version is good only once it has run"
RERUN = "a rollback reruns nothing that had ended"
SAME = "a version is the same build everywhere"


class Broken(Exception):
    def __init__(self, promise, how):
        super().__init__(f"{promise}: {how}")


def require(holds, promise, how, *about):
    if not holds:
        raise Broken(promise, "; ".join([how, *map(describe, about)]))


def tasks_of(view, service):
    return [t for t in view.all(Task).values() if t.metadata.owner_uid == service.metadata.uid]
