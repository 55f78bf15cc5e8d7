"""Fires schedules. A firing's run is stored in one commit with the cursor that passes it."""

from collections.abc import Iterable
from datetime import datetime

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.runs import new_run
from covey.controllers.runtime.controller import Controller
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.runtime.wiring import Wiring
from covey.schemas import Job, Run, Trigger
from covey.schemas.manifest.cron import last_firing
from covey.schemas.objects.job import Cursor


class Cron(Controller[str]):
    """It makes only the newest firing that is due. The job orchestrator judges if that is late."""

    name = "cron"
    watches = (Job, Run)

    def keys(self, view: View) -> Iterable[str]:
        return [key for key, job in view.all(Job).items() if job.spec.schedule or job.cursor.next]

    def wiring(self) -> Wiring[str]:
        return Wiring[str]().for_(Job)

    def reconcile(self, view: View, key: str, moment: Moment) -> Decision:
        decision, job = Decision(), view.get(Job, key)
        if job is None:
            return decision
        schedule, last = job.spec.schedule, job.cursor.last
        if schedule is None or job.control.paused:
            decision.update(job, cursor=Cursor(last=last))
            return decision
        decision.guard(job, "control")
        due = next(schedule.firings(max(job.control.since, last or job.control.since)), None)
        if due and due <= moment.now:
            last = last_firing(schedule.cron, schedule.time_zone, due, moment.now)
            run = _firing(job, last, due if due < last else None, moment)
            # It is there already if the store lost it and a node's receipt brought it back.
            if view.get(Run, run.metadata.key) is None:
                decision.create(run)
            due = next(schedule.firings(last), None)
        decision.update(job, cursor=Cursor(last=last, next=due))
        if due:
            decision.wake(due)
        return decision


def _firing(job: Job, at: datetime, missed_since: datetime | None, moment: Moment) -> Run:
    name = f"{job.metadata.name}-{at:%Y%m%d-%H%M}"
    return new_run(job, moment, name, trigger=Trigger.SCHEDULE, due=at, missed_since=missed_since)
