from dataclasses import replace

from covey.schemas.objects.task import Placement, TaskStatus
from tests.support.objects import START


def wanting(stored, desired, **fields):
    return stored, replace(stored, spec=replace(stored.spec, desired=desired, **fields))


def placing(stored, port=8080):
    placement = Placement(node="node-1", ports={"http": port}, at=START)
    return stored, replace(stored, placement=placement, status=TaskStatus(state="assigned"))


def reporting(stored, state):
    return stored, replace(stored, status=TaskStatus(state=state))
