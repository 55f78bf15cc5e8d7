"""Asking for a run, for a retry of one, or for its end. The job orchestrator does the rest."""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from covey.bus.cache.view import View
from covey.controllers.domain.jobs.indexes import ActiveRuns
from covey.controllers.domain.jobs.outcomes import outcomes_of, packed
from covey.controllers.domain.jobs.templates import as_job_task, laid_over
from covey.controllers.domain.services.findings import command
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Job, JobSpec, Metadata, Mode, Run, RunState, Service, Trigger
from covey.schemas.api.jobs import RunRequest
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.metadata import object_key
from covey.schemas.objects.run import Overrides, RunSpec


def new_run(owner: Job | Service, moment: Moment, name: str | None = None, **spec: Any) -> Run:
    """A run that a rewound store would ask for again has a `name`, from which its uid follows.

    Nodes' receipts of the first one then count for the second.
    """
    job, namespace = owner.metadata.name, owner.metadata.namespace
    uid = sha256(f"{namespace}/{name}".encode()).hexdigest()[:20] if name else moment.new_uid()
    metadata = Metadata(
        name=name or f"{job}-{uid[:8]}",
        namespace=namespace,
        uid=uid,
        labels=owner.metadata.labels,
        owner=owner.as_owner,
        created_at=moment.now,
    )
    defaults: dict[str, Any] = {"due": moment.now}
    if isinstance(owner, Job):
        version, generation = owner.control.version, owner.metadata.generation
        defaults |= {"template": owner.spec, "version": version, "generation": generation}
    return Run(metadata=metadata, spec=RunSpec(job=job, **(defaults | spec)))


def start(owner: Job | Service, request: RunRequest, decision: Decision, moment: Moment) -> Run:
    """A job's own work, or a one-off with one task."""
    decision.guard(owner, "metadata")
    own = TaskTemplate(command=request.command, env=request.env, image=request.image)
    if isinstance(owner, Service):
        template = JobSpec(from_=owner.metadata.name, task=as_job_task(own), count=1)
    else:
        template = _with_task(owner.spec, own)
        if not (request.command or request.interactive):
            overrides = Overrides(env=own.env, image=own.image) if own.env or own.image else None
            run = new_run(
                owner, moment, trigger=Trigger.MANUAL, template=template, overrides=overrides
            )
            return decision.create(run)
        template = JobSpec(
            from_=template.from_,
            task=template.task,
            count=1,
            timeout=template.timeout,
            placement=template.placement,
            disconnect=template.disconnect,
        )
    run = new_run(
        owner, moment, trigger=Trigger.ONE_OFF, template=template, interactive=request.interactive
    )
    return decision.create(run)


def _with_task(spec: JobSpec, own: TaskTemplate) -> JobSpec:
    return replace(spec, task=as_job_task(laid_over(spec.task, own)))


def cancel(run: Run, by: str, decision: Decision) -> Run:
    if run.spec.cancelled_by:
        return run
    # A run that is unknown may yet turn out to be running.
    if run.finished and run.status.state is not RunState.UNKNOWN:
        state = run.status.state
        raise NotAllowed(f"there is nothing to cancel: {run.metadata.name} has ended as {state}")
    return decision.update(run, spec=replace(run.spec, cancelled_by=by))


def retry(view: View, run: Run, decision: Decision, moment: Moment) -> Run:
    """Run every slot that has not succeeded, an unknown one too, as the job is defined now."""
    name, job, trigger = run.metadata.name, run.spec.job, run.spec.trigger
    owner = view.get(Job, run.job_key) or view.get(Service, run.job_key)
    afresh = command(run, f"run {job}") if trigger.of_a_job else "the same `covey run`"
    if not run.finished:
        cancelling = command(run, f"cancel {name}")
        raise NotAllowed(f"{name} has not ended; wait for it, or run {cancelling}")
    if run.status.state is RunState.SUCCEEDED:
        advice = "" if trigger is Trigger.HOOK else f"; to run it all again, use {afresh}"
        raise NotAllowed(f"{name} has succeeded{advice}")
    if trigger is Trigger.HOOK:
        raise NotAllowed(f"{name} is a hook; to run it again, apply the manifest of {job} again")
    if owner is None or owner.as_owner != run.metadata.owner:
        raise NotAllowed(f"{name} cannot be retried, because {job} has been deleted")
    if trigger is Trigger.ONE_OFF and (run.spec.recovered or run.spec.interactive):
        raise NotAllowed(f"{name} cannot be retried; start it afresh with {afresh}")
    for other in view.index(ActiveRuns)[run.job_key].values():
        if other.spec.retry_of == name:
            raise NotAllowed(f"{name} is already being retried, as {other.metadata.name}")
    decision.guard(owner, "metadata")
    decision.guard(run, "status")
    spec = rest_of(view, run, keep=(RunState.SUCCEEDED,))
    spec |= {"template": run.spec.template, "overrides": run.spec.overrides}
    if isinstance(owner, Job) and trigger.of_a_job:
        trigger = Trigger.MANUAL
        if run.spec.recovered or run.spec.generation != owner.metadata.generation:
            kept = run.spec.overrides or Overrides()
            spec["template"] = _with_task(owner.spec, TaskTemplate(env=kept.env, image=kept.image))
        if _slots_differ(run.spec.template, spec["template"]):
            raise NotAllowed(f"{job} has other slots now than {name} had; use {afresh}")
    return decision.create(new_run(owner, moment, trigger=trigger, **spec))


def rest_of(view: View, run: Run, keep: tuple[RunState, ...]) -> dict[str, Any]:
    """The spec's fields for a run of this one's slots, except those whose outcome is kept."""
    outcomes, earlier = outcomes_of(run), run
    # A slot that it inherited as unknown may have been settled since, in the run that started it.
    while earlier := view.get(Run, object_key(run.metadata.namespace, earlier.spec.retry_of or "")):
        outcomes |= {s: end for s, end in outcomes_of(earlier).items() if end is RunState.SUCCEEDED}
    kept = {slot: state for slot, state in outcomes.items() if state in keep}
    return {
        "retry_of": run.metadata.name,
        "inherited": packed(kept) if kept else None,
        "nodes": () if run.spec.recovered else run.status.nodes or run.spec.nodes,
    }


def _slots_differ(old: JobSpec, new: JobSpec) -> bool:
    return old.mode is not new.mode or (new.mode is Mode.REPLICATED and old.count != new.count)
