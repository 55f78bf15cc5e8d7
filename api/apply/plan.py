"""Planning a whole request, on a copy of the state."""

import asyncio
from collections.abc import Collection, Sequence, Set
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
from covey.controllers.domain.jobs import edits
from covey.controllers.domain.rollouts import start
from covey.controllers.domain.services.replicas import localized
from covey.controllers.plan.planner import copy_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import JobManifest, Manifest, Run, Task
from covey.schemas.api.plan import Plan, PlanAnswer
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import KINDS


async def plan_request(
    context: ApiContext, request: ApplyRequest, skip: Collection[str], *, adopt: bool
) -> PlanAnswer:
    view = copy_of(await context.fresh())  # The cache goes on changing its own view.
    manifests, moment = request.manifests, Moment(context.bus.now(), Random())

    def suppose(change: Change) -> None:
        view.put(type(change.obj), change.obj.metadata.key, change.new)

    groundwork = Decision()
    ground = lay_groundwork(context, view, suppose, request, groundwork, moment)
    stack = ground.store_stack(view, [_uid(view, each) for each in manifests], Decision(), moment)
    drop_tasks(view, {each.obj.metadata.uid for each in groundwork.changes if each.new is None})
    services = [each for each in manifests if isinstance(each, Manifest)]
    # A new shared volume must lie where all of its users can run, so each must see the others.
    jobs = [each for each in manifests if isinstance(each, JobManifest)]
    with_jobs = _with_stored(view, jobs, context.region, moment)
    if any(service.spec.multiregion for service in services):
        plans = iter(await plan_across(context, with_jobs, services, skip, adopt=adopt))
    else:
        plans = iter(await plan_services(context, with_jobs, services))
    whole = _with_stored(with_jobs, services, context.region, moment) if jobs else view
    application = Application(view, manifests)

    def plan_one(index: int, manifest: AnyManifest) -> Plan:
        if index in ground.values:
            return ground.values[index].plan
        if isinstance(manifest, JobManifest):
            base, new_input = application.base_of(manifest), ground.has_new_input(manifest)
            return plan_job(view, whole, manifest, base, moment, new_input=new_input)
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


def _with_stored(
    view: View, manifests: Sequence[Manifest | JobManifest], region: str, moment: Moment
) -> View:
    """As the apply would leave it, but with no run started. The view itself is not changed."""
    decision = Decision()
    for manifest in manifests:
        if isinstance(manifest, JobManifest):
            edits.apply(view, manifest, decision, moment)
        else:
            own = replace(manifest, spec=localized(manifest.spec, region))
            start.apply(view, own, decision, moment, region=own.spec.multiregion and region)
    view = copy_of(view) if decision.changes else view
    for change in decision.changes:
        if not isinstance(change.obj, Run):
            view.put(type(change.obj), change.obj.metadata.key, change.new)
    return view


def drop_tasks(view: View, pruned: Set[str]) -> None:
    """Those of the services and jobs with these uids. Their room and their ports will be free."""
    if not pruned:
        return
    runs = (run.metadata for run in view.all(Run).values())
    owners = pruned | {run.uid for run in runs if run.owner_uid in pruned}
    for key in [key for key, task in view.all(Task).items() if task.metadata.owner_uid in owners]:
        view.put(Task, key, None)
