"""What makes an assignment a run's task, and a task of either driver."""

from datetime import UTC, datetime

import pytest

from covey.schemas.objects.receipts import Ticket
from covey.schemas.objects.run import Trigger
from covey.schemas.objects.task import Attempt, Placement


def of_a_run(timeout=None, starts=0, interactive=None):
    """The fields of the assignment."""
    due = datetime(2027, 1, 4, tzinfo=UTC)
    ticket = Ticket(
        run_uid="run",
        trigger=Trigger.MANUAL,
        due=due,
        timeout=timeout,
        interactive=interactive,
        attempt=Attempt(job="report", starts=starts),
        placement=Placement(node="node-1", at=due),
    )
    return {"service": "report-3fa9c1d2", "owner_kind": "Run", "ticket": ticket}


@pytest.fixture(params=["process", "docker"])
def program(request):
    """The fields that give a program its driver. It starts in the task's directory."""
    if request.param == "process":
        return {}
    return {"image": request.getfixturevalue("busybox_image"), "workingDir": "/covey/task"}
