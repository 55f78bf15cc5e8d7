"""Applying and planning a job, and checking a request for a run."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from covey.api.apply.objects import outcome_of, plan_object
from covey.bus.cache.view import View
from covey.controllers.domain.jobs import edits
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.controllers.domain.volumes.changes import job_volumes_changed
from covey.controllers.plan.runs import forecast
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Job, JobManifest, Service, ServiceSpec
from covey.schemas.api.core import Applied, Outcome
from covey.schemas.api.jobs import RunRequest
from covey.schemas.api.plan import Plan, TaskCounts
from covey.schemas.base import to_json
from covey.schemas.manifest.cron import time_zone
from covey.schemas.manifest.limits import MAX_SPEC_BYTES
from covey.schemas.manifest.problems import InvalidManifest, Problem
from covey.schemas.manifest.values import check_command, check_image
from covey.schemas.names import check_variable_name
from covey.schemas.units import describe_size

T = TypeVar("T")

_FIRINGS_SHOWN = 3


def apply_job(
    view: View,
    manifest: JobManifest,
    awaits: tuple[str, ...],
    decision: Decision,
    moment: Moment,
    *,
    new_input: bool = False,
) -> Applied:
    before = view.get(Job, manifest.metadata.key)
    outcome = outcome_of(before, manifest)
    job, run, started = edits.apply(view, manifest, decision, moment, awaits, new_input=new_input)
    return Applied(
        kind=manifest.kind,
        name=manifest.metadata.name,
        namespace=manifest.metadata.namespace,
        uid=job.metadata.uid,
        outcome=_outcome(outcome, new_input),
        generation=job.metadata.generation or 0,
        version=job.control.version,
        run=run and run.metadata.name,
        paused=job.control.paused,
        retrying=bool(started and run and run.spec.retry_of),
        volumes=job_volumes_changed(view, before, job),
    )


def plan_job(
    view: View,
    after: View,
    manifest: JobManifest,
    base: ServiceSpec | None,
    moment: Moment,
    *,
    new_input: bool = False,
) -> Plan:
    """`after` is the view, and `base` the service that it is from, once all is applied."""
    job, run, started = edits.apply(view, manifest, Decision(), moment, new_input=new_input)
    plan, schedule = plan_object(view, manifest), job.spec.schedule
    plan = replace(plan, outcome=_outcome(plan.outcome, new_input))
    before = view.get(Job, manifest.metadata.key)
    plan = replace(plan, volumes=job_volumes_changed(view, before, job))
    if schedule and not job.control.paused:
        times, zone = schedule.firings(moment.now), time_zone(schedule.time_zone)
        plan = replace(
            plan, firings=tuple(at.astimezone(zone) for at in islice(times, _FIRINGS_SHOWN))
        )
    if not (run and started):
        return plan
    slots, unfit = forecast(after, run, spec_for_tasks(job.spec, base), moment)
    return replace(
        plan,
        starts_run=True,
        retrying=run.spec.retry_of is not None,
        tasks=TaskCounts(start=slots),
        desired=slots,
        reached=slots - sum(each.tasks for each in unfit),
        unfit=unfit,
    )


def _outcome(of_manifest: Outcome, new_input: bool) -> Outcome:
    return Outcome.UPDATED if new_input and of_manifest is Outcome.UNCHANGED else of_manifest


def checked_request(owner: Job | Service, request: RunRequest) -> RunRequest:
    """It is held to the rules of a manifest."""
    problems = [
        *_problems("command", check_command, request.command or None),
        *_problems("image", check_image, request.image),
        *(p for name in request.env for p in _problems("env", check_variable_name, name)),
    ]
    texts = (*request.command, *request.env.values())
    if any("\0" in text for text in texts):
        problems.append(Problem(message="a command or a variable must not contain a NUL character"))
    if len(to_json(request)) > MAX_SPEC_BYTES:
        problems.append(Problem(message=f"is larger than {describe_size(MAX_SPEC_BYTES)} as JSON"))
    if isinstance(owner, Service) and not request.command:
        name = owner.metadata.name
        message = f"is required, since {name} is a service, as in `covey run {name} -- COMMAND`"
        problems.append(Problem(path="command", message=message))
    if problems:
        raise InvalidManifest(problems)
    return request


def _problems(path: str, check: Callable[[T], object], value: T | None) -> Iterator[Problem]:
    try:
        if value is not None:
            check(value)
    except ValueError as error:
        yield Problem(path=path, message=str(error))
