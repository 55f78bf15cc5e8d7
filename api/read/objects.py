"""Finding one object, and showing it as users see it."""

from typing import Annotated, cast

from fastapi import HTTPException, Query, Response
from pydantic import Field

from covey.api.auth.caller import caller
from covey.api.context import ApiContext
from covey.api.server.inputs import Parameters
from covey.api.server.responses import json_response
from covey.bus.cache.view import View
from covey.controllers.domain.alarms import strangers
from covey.controllers.domain.jobs.indexes import RunsByJob
from covey.controllers.domain.stacks import as_it_stands
from covey.schemas import Deployment, Job, Run, Service, Stack
from covey.schemas.api.core import MAX_WAIT_SECONDS
from covey.schemas.api.served import served_deployment, with_served_status
from covey.schemas.errors import closest, quoted
from covey.schemas.names import check_generated_name
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kind_info import Access
from covey.schemas.objects.kinds import RESOURCES, Kind, S
from covey.schemas.objects.metadata import object_key

_MOST_TO_COMPARE = 1000
_MOST_RUNS_NAMED = 3
_SHARES_NAMES: dict[Kind, Kind] = {Service: Job, Job: Service}


class WaitQuery(Parameters):
    after: int | None = Field(
        default=None, ge=0, description="Hold the answer while `metadata.revision` is this."
    )
    wait: float = Field(
        default=30, ge=0, le=MAX_WAIT_SECONDS, description="The most seconds to hold it."
    )


Wait = Annotated[WaitQuery, Query()]


def find(view: View, kind: type[S], namespace: str | None, name: str) -> S:
    """The object, or a 404 that says what may have been meant."""
    caller().require(Access.READ, namespace)
    if obj := view.get(kind, object_key(namespace, name)):
        return obj
    message = f"there is no {kind.__name__.lower()} {quoted(name)}"
    if namespace:
        message += f" in namespace {namespace}"
    federation = view.get(Federation, object_key(namespace, name)) if kind is Service else None
    # Generated names all look alike, so only chosen ones are worth suggesting.
    chosen = kind in RESOURCES and RESOURCES[kind].check_name is not check_generated_name
    if federation and federation.plan.regions:
        message += f" in this region; `covey rollout status {name}` shows it in each of its regions"
    elif (other := _SHARES_NAMES.get(kind)) and view.get(other, object_key(namespace, name)):
        message += f"; {name} is a {other.__name__.lower()}"
    elif other and (run := view.get(Run, object_key(namespace, name))):
        message += f"; {name} is a run of {run.spec.job}"
    elif kind is Run:
        message += _run_hint(view, namespace, name)
    elif chosen:
        hint = _hint(view, kind, namespace, name, "")
        if other and not hint:
            hint = _hint(view, other, namespace, name, other.__name__.lower())
        message += hint
    raise HTTPException(404, message)


def _run_hint(view: View, namespace: str | None, name: str) -> str:
    key = object_key(namespace, name)
    if runs := sorted(view.index(RunsByJob)[key].values(), key=lambda run: run.order, reverse=True):
        named = (f"{run.metadata.name} ({run.status.state})" for run in runs[:_MOST_RUNS_NAMED])
        return f"; the newest runs of {name}: {', '.join(named)}"
    if view.get(Job, key) or view.get(Service, key):
        return f"; {name} has no runs"
    return _hint(view, Run, namespace, name, "", typos=False)


def _hint(
    view: View, kind: Kind, namespace: str | None, name: str, noun: str, *, typos: bool = True
) -> str:
    """`noun` names the kind, if it is not the one that was asked for."""
    if len(others := view.all(kind)) > _MOST_TO_COMPARE:
        return ""
    covers = caller().grant.covers
    known = [other.metadata for other in others.values() if covers(other.metadata.namespace)]
    if elsewhere := sorted(str(other.namespace) for other in known if other.name == name):
        return f"; there is {f'such a {noun}' if noun else 'one'} in namespace {elsewhere[0]}"
    near = (other.name for other in known if other.namespace == namespace)
    meant = closest(name, near) if typos else None
    return f"; did you mean {noun and f'the {noun} '}{quoted(meant)}?" if meant else ""


def may_be_forgotten(view: View, kind: Kind, namespace: str, name: str) -> bool:
    """A store that has lost its data cannot say that there is no such object."""
    caller().require(Access.READ, namespace)
    return strangers(view).store_lost and not view.get(kind, object_key(namespace, name))


async def fresh_for(context: ApiContext, kind: Kind) -> tuple[View, frozenset[str]]:
    """A fresh view and, for services, the controllers that have a leader, which `served` needs."""
    # Leaders first: the view then holds what each of them wrote in its first pass.
    leaders = await context.bus.leaders() if kind is Service else frozenset[str]()
    return await context.fresh(), leaders


def served(context: ApiContext, obj: S, leaders: frozenset[str]) -> S:
    """An object of the present view as users see it."""
    obj = context.cache.with_revision(obj)
    if isinstance(obj, Service):
        return cast("S", with_served_status(obj, leaders))
    if isinstance(obj, Deployment):
        return cast("S", served_deployment(obj, context.region))
    if isinstance(obj, Stack):
        return cast("S", as_it_stands(context.cache.view, obj))
    return obj


async def object_response(
    context: ApiContext, kind: Kind, namespace: str | None, name: str, status: int = 200
) -> Response:
    view, leaders = await fresh_for(context, kind)
    return json_response(served(context, find(view, kind, namespace, name), leaders), status)
