"""Planning a whole request, on a copy of the state."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from random import Random

from covey.api.apply.dependencies import Application, among
from covey.api.apply.groundwork import ApplyRequest, lay_groundwork
from covey.api.apply.jobs import plan_job
from covey.api.apply.objects import plan_object
from covey.api.apply.services import plan_services
from covey.api.context import ApiContext
from covey.api.multiregion.plan import plan_across
from covey.bus.cache.view import Change, View
from covey.controllers.plan.planner import copy_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobManifest, Manifest, Task
from covey.schemas.api.plan import Plan, PlanAnswer
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.stack import Member


async def plan_request(
    context: ApiContext, request: ApplyRequest, skip: Collection[str], *, adopt: bool
) -> PlanAnswer:
    view = copy_of(await context.fresh())  # The cache goes on changing its own view.
    manifests, moment = request.manifests, Moment(context.bus.now(), Random())

    def suppose(change: Change) -> None:
        view.put(type(change.obj), change.obj.metadata.key, change.new)

    ground = lay_groundwork(context, view, suppose, request, Decision(), moment)
    stack = ground.store_stack(view, [_uid(view, each) for each in manifests], Decision(), moment)
    if stack and stack.pruned:
        _drop_tasks(view, stack.pruned)
    services = [each for each in manifests if isinstance(each, Manifest)]
    if any(service.spec.multiregion for service in services):
        plans = iter(await plan_across(context, view, services, skip, adopt=adopt))
    else:
        plans = iter(await plan_services(context, view, services))
    application = Application(view, manifests)

    def plan_one(index: int, manifest: AnyManifest) -> Plan:
        if index in ground.values:
            return ground.values[index].plan
        if isinstance(manifest, JobManifest):
            base, new_input = application.base_of(manifest), ground.has_new_input(manifest)
            return plan_job(view, manifest, base, moment, new_input=new_input)
        return next(plans) if isinstance(manifest, Manifest) else plan_object(view, manifest)

    items: list[Plan] = []
    for index, manifest in enumerate(manifests):
        items.append(plan_one(index, manifest))
        await asyncio.sleep(0)  # A long plan must not hold up other requests.
    begun = [bool(each.next_version or each.starts_run) for each in items]
    busy = {m.metadata.key for m, begins in zip(manifests, begun, strict=True) if begins}
    waiting = zip(manifests, items, begun, strict=True)
    return PlanAnswer(
        items=tuple(replace(p, awaits=among(m, busy)) if begins else p for m, p, begins in waiting),
        stack=stack,
    )


def _uid(view: View, manifest: AnyManifest) -> str:
    stored = view.get(KINDS[manifest.kind], manifest.metadata.key)
    return stored.metadata.uid if stored else ""


def _drop_tasks(view: View, pruned: Collection[Member]) -> None:
    """Their room and their ports will be free."""
    uids = {each.uid for each in pruned}
    for key in [key for key, task in view.all(Task).items() if task.metadata.owner_uid in uids]:
        view.put(Task, key, None)
