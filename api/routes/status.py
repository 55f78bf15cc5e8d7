"""Whether everything that should be running is running, and why not."""

import asyncio
from dataclasses import asdict, replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field

from covey.api.auth.access import requires
from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.read.last_lines import last_lines
from covey.api.read.objects import find, fresh_for, served
from covey.api.server.inputs import Context, Name, Parameters
from covey.api.server.responses import encode, list_response
from covey.bus.cache.view import View
from covey.controllers.domain.alarms import alarms, strangers
from covey.controllers.domain.network_health.alarms import network_alarms
from covey.controllers.domain.services.findings import findings
from covey.controllers.registry import CONTROLLER_NAMES
from covey.schemas import Health, Service, Task
from covey.schemas.api.core import ControllerStatus, Explanation, RegionStatus
from covey.schemas.api.findings import AlarmType, Finding, LastLines
from covey.schemas.base import to_data
from covey.schemas.errors import quoted
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import to_document
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE, object_key
from covey.schemas.objects.region import Region

router = APIRouter(prefix="/v1")


class StatusQuery(Parameters):
    namespace: Name | None = Field(default=None, description="Without it, every namespace.")
    service: Name | None = Field(
        default=None, description="Only this one, of `namespace` or else `default`. It must exist."
    )


class WhyQuery(Parameters):
    output: bool = Field(default=True, description="If false, no node is asked for last lines.")


@router.get("/status", response_model=RegionStatus)
@requires(Access.READ)
async def get_status(context: Context, query: Annotated[StatusQuery, Query()]) -> Response:
    """The services, which controllers have a leader, and what is wrong with the nodes."""
    view, leaders = await fresh_for(context, Service)
    raised = alarms(view) + network_alarms(view)
    if query.service:
        namespace = query.namespace or DEFAULT_NAMESPACE
        forgotten = _may_be_forgotten(view, namespace, query.service)
        chosen = [] if forgotten else [find(view, Service, namespace, query.service)]
    else:
        chosen = [
            service
            for _, service in sorted(view.all(Service).items())
            if query.namespace in (None, service.metadata.namespace)
            and caller().grant.covers(service.metadata.namespace)
        ]
    services = [served(context, service, leaders) for service in chosen]
    healthy = (
        leaders.issuperset(CONTROLLER_NAMES)
        and all(service.status.health is Health.HEALTHY for service in services)
        and not any(alarm.unhealthy for alarm in raised)
    )
    unreachable = [r for _, r in sorted(view.all(Region).items()) if not r.status.reachable]
    return list_response(
        map(encode, services),
        region=context.region,
        healthy=healthy,
        controllers=list(map(to_data, _controllers(leaders))),
        unreachable=[to_document(context.cache.with_revision(peer)) for peer in unreachable],
        alarms=list(map(to_data, raised)),
    )


@router.get("/namespaces/{namespace}/services/{name}/why")
@requires(Access.READ)
async def explain_service(
    context: Context, namespace: Name, name: Name, query: Annotated[WhyQuery, Query()]
) -> Explanation:
    """Why the service is not healthy, with the last lines of the tasks that failed."""
    view, leaders = await fresh_for(context, Service)
    raised = alarms(view)
    if _may_be_forgotten(view, namespace, name):
        cause = next(each.message for each in raised if each.type is AlarmType.OTHER_STORE)
        raise HTTPException(404, f"the store knows no service {quoted(name)}. {cause}")
    service = find(view, Service, namespace, name)
    status = served(context, service, leaders).status
    raised += network_alarms(view, service)
    found = findings(view, service, context.bus.now())
    if query.output:
        found = await asyncio.gather(*(_with_output(context, namespace, each) for each in found))
    return Explanation(
        name=name,
        namespace=namespace,
        status=status,
        controllers=_controllers(leaders),
        findings=tuple(found),
        alarms=tuple(raised),
    )


def _may_be_forgotten(view: View, namespace: str, name: str) -> bool:
    """A store that has lost its data cannot say that there is no such service."""
    caller().require(Access.READ, namespace)
    return strangers(view).store_lost and not view.get(Service, object_key(namespace, name))


async def _with_output(context: ApiContext, namespace: str, finding: Finding) -> Finding:
    if finding.task is None:
        return finding
    task = context.cache.view.get(Task, object_key(namespace, finding.task))
    lines = await last_lines(context, task) if task else LastLines.collected(finding.task)
    return replace(finding, **asdict(lines))


def _controllers(leaders: frozenset[str]) -> tuple[ControllerStatus, ...]:
    return tuple(
        ControllerStatus(name=name, has_leader=name in leaders) for name in CONTROLLER_NAMES
    )
