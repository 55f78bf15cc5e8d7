"""Whether everything that should be running is running."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.read.objects import find, fresh_for, may_be_forgotten, served
from covey.api.server.inputs import Context, Name, Parameters
from covey.api.server.responses import encode, list_response
from covey.bus.cache.view import View
from covey.controllers.domain.alarms import alarms
from covey.controllers.domain.jobs.health import job_report
from covey.controllers.domain.network_health.alarms import network_alarms
from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas import Health, Job, Service, Stack
from covey.schemas.api.core import ControllerStatus, RegionStatus
from covey.schemas.api.job_reports import JobHealth, JobReport
from covey.schemas.base import adapter, to_data
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import S, to_document
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE, object_key
from covey.schemas.objects.region import Region

router = APIRouter(prefix="/v1")


class StatusQuery(Parameters):
    namespace: Name | None = Field(default=None, description="Without it, every namespace.")
    service: Name | None = Field(
        default=None,
        description="Only this service or job, of `namespace` or else `default`. It must exist.",
    )


@router.get("/status", response_model=RegionStatus)
@requires(Access.READ)
async def get_status(context: Context, query: Annotated[StatusQuery, Query()]) -> Response:
    """The services and jobs, which controllers have a leader, and what is wrong with the nodes."""
    view, leaders = await fresh_for(context, Service)
    raised, now = alarms(view) + network_alarms(view), context.bus.now()
    chosen_services, chosen_jobs = _chosen(view, query)
    services = [served(context, service, leaders) for service in chosen_services]
    jobs = [job_report(view, job, leaders, now) for job in chosen_jobs]
    healthy = (
        leaders.issuperset(CONTROLLER_NAMES)
        and all(service.status.health is Health.HEALTHY for service in services)
        and all(job.health is JobHealth.HEALTHY for job in jobs)
        and not any(alarm.unhealthy for alarm in raised)
    )
    unreachable = [r for _, r in sorted(view.all(Region).items()) if not r.status.reachable]
    return list_response(
        map(encode, services),
        region=context.region,
        healthy=healthy,
        controllers=list(map(to_data, ControllerStatus.of(CONTROLLER_NAMES, leaders))),
        unreachable=[to_document(context.cache.with_revision(peer)) for peer in unreachable],
        alarms=list(map(to_data, raised)),
        jobs=adapter(list[JobReport]).dump_python(jobs, mode="json"),
        unpruned=[to_document(each) for each in _unpruned(context, query, leaders)],
    )


def _unpruned(context: ApiContext, query: StatusQuery, leaders: frozenset[str]) -> Iterator[Stack]:
    namespace = query.namespace or (query.service and DEFAULT_NAMESPACE)
    for stack in _visible(context.cache.view, Stack, namespace):
        if stack.spec.left:
            stack = served(context, stack, leaders)
            if any(query.service in (None, each.name) for each in stack.spec.left):
                yield stack


def _chosen(view: View, query: StatusQuery) -> tuple[list[Service], list[Job]]:
    if (name := query.service) is None:
        return _visible(view, Service, query.namespace), _visible(view, Job, query.namespace)
    namespace = query.namespace or DEFAULT_NAMESPACE
    if view.get(Job, object_key(namespace, name)):
        return [], [find(view, Job, namespace, name)]
    if may_be_forgotten(view, Service, namespace, name):
        return [], []
    return [find(view, Service, namespace, name)], []


def _visible(view: View, kind: type[S], namespace: str | None) -> list[S]:
    covers = caller().grant.covers
    return [
        obj
        for _, obj in sorted(view.all(kind).items())
        if namespace in (None, obj.metadata.namespace) and covers(obj.metadata.namespace)
    ]
