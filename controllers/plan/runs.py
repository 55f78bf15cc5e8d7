"""Whether a run's tasks would find nodes, by the scheduler's own decisions."""

from collections.abc import Sequence
from dataclasses import replace

from covey.bus.cache.view import Change, View
from covey.controllers.domain.jobs.indexes import TasksByRun
from covey.controllers.domain.jobs.outcomes import outcomes_of
from covey.controllers.domain.services.eligible_nodes import EligibleNodes, Requirements
from covey.controllers.orchestration.slot import SlotEditor
from covey.controllers.plan.planner import leaving_shared_volumes, unfit_of
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.controller import Scheduler
from covey.controllers.scheduler.queue import queue_key
from covey.schemas import Mode, Run, ServiceSpec, ServiceVersion
from covey.schemas.api.plan import Unfit
from covey.schemas.objects.task import Attempt, Slot


def forecast(
    view: View, run: Run, spec: ServiceSpec, moment: Moment
) -> tuple[int, tuple[Unfit, ...]]:
    """How many slots it would run, and those that fit nowhere just now.

    Numbered slots can take turns, so if one of them fits, all do. The view is left as it was.
    """
    template, metadata, done = run.spec.template, run.metadata, outcomes_of(run)
    if template.mode is Mode.GLOBAL:
        eligible = view.index(EligibleNodes)[Requirements.of(spec, metadata.namespace)]
        tried: Sequence[Slot] = [n for n in run.spec.nodes or sorted(eligible) if n not in done]
        slots = len(tried)
    else:
        tried, slots = [1], (template.count or 1) - len(done)
    decision = Decision()
    name, owner = run.version_name(1), run.as_owner
    own = moment.new_metadata(name, metadata.namespace, generation=1, owner=owner)
    decision.create(ServiceVersion(metadata=own, spec=spec))
    for slot in tried:
        SlotEditor(view, run, slot, decision, moment).start(1, attempt=Attempt(job=run.spec.job))
    tasks, scheduler = view.index(TasksByRun), Scheduler()
    with view.supposing() as suppose:
        for task in leaving_shared_volumes(view) if spec.task.shared_volume_names else ():
            suppose(Change(task, None))
        for change in decision.changes:
            suppose(change)
        for key in filter(None, map(queue_key, list(tasks[metadata.uid].values()))):
            for change in scheduler.reconcile(view, key, moment).changes:
                suppose(change)
        unfit = unfit_of(list(tasks[metadata.uid].values()))
    return slots, tuple(replace(each, tasks=each.tasks * slots // len(tried)) for each in unfit)
