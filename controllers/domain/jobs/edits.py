"""Applying, pausing and resuming a job."""

from dataclasses import replace
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.indexes import RunsByJob
from covey.controllers.domain.jobs.runs import new_run, rest_of
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.domain.secrets import current_revisions, why_unusable
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Job, JobManifest, JobSpec, Mode, Run, RunState, Trigger
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.diff import Effect, field_changes
from covey.schemas.objects.job import JobControl
from covey.schemas.objects.metadata import Owner

NOT_REPEATED = (RunState.SUCCEEDED, RunState.UNKNOWN)
"""An apply leaves such slots alone. Only `covey retry` starts one that may have done its work."""


class AppliedJob(NamedTuple):
    job: Job
    run: Run | None = None
    """The run whose outcome is the apply's. None if there is nothing to wait for."""
    started: bool = False


def apply(
    view: View,
    manifest: JobManifest,
    decision: Decision,
    moment: Moment,
    awaits: tuple[str, ...] = (),
    *,
    new_input: bool = False,
) -> AppliedJob:
    """Store a checked manifest, and start a run if its work has yet to be done.

    `new_input` says that the same apply changes a secret or config that it uses, which is new work.
    """
    wanted, spec = manifest.metadata, manifest.spec
    own = spec_for_tasks(spec)
    revisions = current_revisions(view, wanted.namespace, own)
    if problem := why_unusable(view, wanted.namespace, own, revisions):
        raise NotAllowed(f"{wanted.name} {problem}")
    stored = view.get(Job, wanted.key)
    job = _edited(stored, manifest, moment, new_input)
    run, started = _run_for(view, job, moment, awaits) if spec.runs_on_apply else (None, False)
    control = replace(job.control, run=run.metadata.name) if run else job.control
    if stored:
        decision.guard(stored, "control")  # Two applies at once start one run.
        job = decision.update(stored, metadata=job.metadata, spec=spec, control=control)
    else:
        job = decision.create(replace(job, control=control))
    if run and started:
        decision.create(run)
    return AppliedJob(job, run if run and run.status.state != RunState.SUCCEEDED else None, started)


def _edited(stored: Job | None, manifest: JobManifest, moment: Moment, new_input: bool) -> Job:
    wanted, spec = manifest.metadata, manifest.spec
    if stored is None:
        metadata = moment.new_metadata(
            wanted.name, wanted.namespace, generation=1, labels=wanted.labels
        )
        return Job(metadata=metadata, spec=spec, control=JobControl(since=moment.now))
    if (stored.metadata.labels, stored.spec) == (wanted.labels, spec) and not new_input:
        return stored
    generation = (stored.metadata.generation or 0) + 1
    metadata = replace(
        stored.metadata, labels=wanted.labels, generation=generation, changed_by=None
    )
    control = replace(
        stored.control,
        version=stored.control.version + (new_input or is_new_work(stored.spec, spec)),
        since=stored.control.since if _times(stored.spec) == _times(spec) else moment.now,
        paused=stored.control.paused and spec.schedule is not None,
    )
    return replace(stored, metadata=metadata, spec=spec, control=control)


def _times(spec: JobSpec) -> tuple[str, str] | None:
    return (spec.schedule.cron, spec.schedule.time_zone) if spec.schedule else None


def is_new_work(old: JobSpec, new: JobSpec) -> bool:
    moved = new.mode is Mode.GLOBAL and old.placement.constraints != new.placement.constraints
    return moved or any(change.effect is Effect.REPLACE for change in field_changes(old, new))


def runs_of_version(view: View, key: str, job: Owner | None, version: int) -> list[Run]:
    """Oldest first. A rewound store gives a number out again, so recovered runs do not count."""
    runs = (
        run
        for run in view.index(RunsByJob)[key].values()
        if run.metadata.owner == job and run.spec.trigger.of_a_job
        if run.spec.version == version and not run.spec.recovered
        if run.status.state not in (RunState.SKIPPED, RunState.MISSED)
    )
    return sorted(runs, key=lambda run: run.order)


def _run_for(view: View, job: Job, moment: Moment, awaits: tuple[str, ...]) -> tuple[Run, bool]:
    """The run that stands for the job's work, and whether it is a new one."""
    runs = runs_of_version(view, job.metadata.key, job.as_owner, job.control.version)
    last = runs[-1] if runs else None
    if last is None:
        return new_run(job, moment, trigger=Trigger.APPLY, awaits=awaits), True
    status = last.status
    outdated = last.spec.generation != job.metadata.generation
    if not last.finished and outdated and status.reason and not status.running:
        # The edit may be what lets it start. This run gives way, unless it has a node by then.
        return new_run(job, moment, trigger=Trigger.APPLY, awaits=awaits), True
    only_unknown = status.state is RunState.UNKNOWN and not (status.failed or status.cancelled)
    if not last.finished or status.state is RunState.SUCCEEDED or only_unknown:
        return last, False
    rest = rest_of(view, last, keep=NOT_REPEATED)
    return new_run(job, moment, trigger=Trigger.APPLY, awaits=awaits, **rest), True


def set_paused(job: Job, paused: bool, decision: Decision, moment: Moment) -> Job:
    """Runs that have been created go on, and `covey run` still works."""
    if job.spec.schedule is None:
        verb = "pause" if paused else "resume"
        raise NotAllowed(f"there is nothing to {verb}: {job.metadata.name} has no schedule")
    if job.control.paused == paused:
        return job
    return decision.update(job, control=replace(job.control, paused=paused, since=moment.now))
