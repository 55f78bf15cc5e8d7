"""A job's runs and a run's tasks, in order."""

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.indexes import ActiveRuns, RunsByJob, TasksByRun
from covey.schemas import Job, Run, Service, Task


def runs_of(view: View, owner: Job | Service, *, only_active: bool = False) -> list[Run]:
    """Oldest first."""
    runs = view.index(ActiveRuns if only_active else RunsByJob)[owner.metadata.key].values()
    own = (run for run in runs if run.metadata.owner_uid == owner.metadata.uid)
    return sorted(own, key=lambda run: run.order)


def tasks_of(view: View, run: Run) -> list[Task]:
    """Oldest first."""
    tasks = view.index(TasksByRun)[run.metadata.uid].values()
    return sorted(tasks, key=lambda task: task.spec.epoch)
