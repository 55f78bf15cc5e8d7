"""Each firing of a schedule has one run, and nothing else has. It uses none of cron's rules."""

from datetime import timedelta

from covey.schemas import Job, Run, Trigger
from tests.support.simulation.invariants import FIRING, require

MINUTES_APART = {"* * * * *": 1, "*/2 * * * *": 2}
_ON_ITS_WAY = timedelta(seconds=3)
"""The longest that a commit takes to land."""


class Firings:
    """What it notes has the commit's place in the log, so that a rewind can take it back."""

    def __init__(self, region):
        self._region, self._clock = region, region.clock
        self._edits = []
        """The place, the job's uid, and when its schedule was made, changed or resumed."""
        self._made = {}
        """By the job's name and the firing, the place of its run."""

    def rewound(self):
        kept = len(self._region.store.log) - 1
        self._edits = [edit for edit in self._edits if edit[0] <= kept]
        self._made = {firing: place for firing, place in self._made.items() if place <= kept}

    def committed(self, old, new):
        place = len(self._region.store.log)
        if isinstance(new, Job) and _times(old) != _times(new):
            self._edits.append((place, new.metadata.uid, self._clock.now()))
        elif isinstance(new, Run) and not old and new.spec.trigger is Trigger.SCHEDULE:
            stored = self._region.view.all(Run).values()
            alike = [
                run
                for run in stored
                if (run.spec.job, run.spec.due) == (new.spec.job, new.spec.due)
            ]
            require(len(alike) == 1, FIRING, "it has two", *alike)
            if not new.spec.recovered:
                self._fired(new)
            self._made.setdefault((new.spec.job, new.spec.due), place)

    def _fired(self, run):
        job, due = self._region.view.get(Job, run.job_key), run.spec.due
        require((run.spec.job, due) not in self._made, FIRING, "it had one already", run)
        require(_times(job), FIRING, "its job is gone, paused or has no schedule", run)
        require(_latest(job, due) == due <= self._clock.now(), FIRING, "it is no firing", run)
        require(due > self._since(job) - _ON_ITS_WAY, FIRING, "it is for the past", run)

    def tick(self):
        for job in filter(_times, self._region.view.all(Job).values()):
            cron, due = self._region.leader("cron"), _latest(job, self._clock.now() - _ON_ITS_WAY)
            if cron and cron.up_to_date and cron.frozen_until < self._clock.time - 1:
                # After an outage, only the newest firing is made.
                made = any(name == job.metadata.name and at >= due for name, at in self._made)
                made = made or due < self._since(job)
                require(made, FIRING, f"there is none for {due:%M:%S}", job)

    def _since(self, job):
        return max(at for _, uid, at in self._edits if uid == job.metadata.uid)


def _times(job):
    return job and job.spec.schedule and not job.control.paused and job.spec.schedule.cron


def _latest(job, time):
    minute = time.minute - time.minute % MINUTES_APART[_times(job)]
    return time.replace(minute=minute, second=0, microsecond=0)
