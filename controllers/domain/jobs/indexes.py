"""Ways to find runs and their tasks without a scan."""

from covey.controllers.domain.indexes import grouping
from covey.schemas import Run, Task

RunsByJob = grouping(Run, lambda run: run.job_key)
"""By the key of a job, or of the service whose hooks and one-offs they are."""
ActiveRuns = grouping(Run, lambda run: None if run.finished else run.job_key)
TasksByRun = grouping(Task, lambda task: task.metadata.owner_uid if task.spec.attempt else None)
"""By the run's uid."""
