"""Why a service, a job or a run is not as it should be."""

import asyncio
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.context import ApiContext
from covey.api.read.last_lines import last_lines
from covey.api.read.objects import find, fresh_for, may_be_forgotten, served
from covey.api.server.inputs import Context, Name, ObjectName, Parameters
from covey.bus.cache.view import View
from covey.controllers.domain.alarms import alarms
from covey.controllers.domain.jobs.findings import hook_findings, job_findings, run_findings
from covey.controllers.domain.jobs.health import job_report
from covey.controllers.domain.network_health.alarms import network_alarms
from covey.controllers.domain.services.findings import findings
from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas import Job, Run, Service, Task
from covey.schemas.api.core import ControllerStatus, Explanation, JobExplanation, RunExplanation
from covey.schemas.api.findings import AlarmType, Finding, LastLines
from covey.schemas.errors import quoted
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import S
from covey.schemas.objects.metadata import object_key

router = APIRouter(prefix="/v1/namespaces/{namespace}")


class WhyQuery(Parameters):
    output: bool = Field(default=True, description="If false, no node is asked for last lines.")


Why = Annotated[WhyQuery, Query()]


@router.get("/services/{name}/why")
@requires(Access.READ)
async def explain_service(context: Context, namespace: Name, name: Name, query: Why) -> Explanation:
    """Why the service is not healthy, with the last lines of the tasks that failed."""
    view, leaders = await fresh_for(context, Service)
    service, now = _find(view, Service, namespace, name), context.bus.now()
    of_hooks = hook_findings(view, service, now)
    shown = {each.task for each in of_hooks}
    own = [
        replace(each, task=None) if each.task in shown else each
        for each in findings(view, service, now)
    ]
    return Explanation(
        name=name,
        namespace=namespace,
        status=served(context, service, leaders).status,
        controllers=ControllerStatus.of(CONTROLLER_NAMES, leaders),
        alarms=(*alarms(view), *network_alarms(view, service)),
        findings=await _with_output(context, namespace, [*own, *of_hooks], query),
    )


@router.get("/jobs/{name}/why")
@requires(Access.READ)
async def explain_job(context: Context, namespace: Name, name: Name, query: Why) -> JobExplanation:
    """Why the job's last run ended badly, and what its active runs are doing."""
    leaders, view = await context.bus.leaders(), await context.fresh()
    job, now = _find(view, Job, namespace, name), context.bus.now()
    return JobExplanation(
        name=name,
        namespace=namespace,
        status=job_report(view, job, leaders, now),
        controllers=ControllerStatus.of(CONTROLLER_NAMES, leaders),
        alarms=tuple(alarms(view)),
        findings=await _with_output(context, namespace, job_findings(view, job, now), query),
    )


@router.get("/runs/{name}/why")
@requires(Access.READ)
async def explain_run(
    context: Context, namespace: Name, name: ObjectName, query: Why
) -> RunExplanation:
    """What the run waits for, or why it did not succeed, and what to do next."""
    leaders, view = await context.bus.leaders(), await context.fresh()
    run, now = _find(view, Run, namespace, name), context.bus.now()
    return RunExplanation(
        name=name,
        namespace=namespace,
        job=run.spec.job,
        status=run.status,
        controllers=ControllerStatus.of(CONTROLLER_NAMES, leaders),
        alarms=tuple(alarms(view)),
        findings=await _with_output(context, namespace, run_findings(view, run, now), query),
    )


def _find(view: View, kind: type[S], namespace: str, name: str) -> S:
    if may_be_forgotten(view, kind, namespace, name):
        cause = next(each.message for each in alarms(view) if each.type is AlarmType.OTHER_STORE)
        noun = kind.__name__.lower()
        raise HTTPException(404, f"the store knows no {noun} {quoted(name)}. {cause}")
    return find(view, kind, namespace, name)


async def _with_output(
    context: ApiContext, namespace: str, found: Iterable[Finding], query: WhyQuery
) -> tuple[Finding, ...]:
    """The view moves on while this waits for the nodes, so it comes last."""

    async def filled(finding: Finding) -> Finding:
        if finding.task is None or not query.output:
            return finding
        task = context.cache.view.get(Task, object_key(namespace, finding.task))
        lines = await last_lines(context, task) if task else LastLines.collected(finding.task)
        return replace(finding, **asdict(lines))

    return tuple(await asyncio.gather(*map(filled, found)))
