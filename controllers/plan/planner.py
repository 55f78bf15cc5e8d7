"""From manifests to plans: apply them to a copy, simulate what follows, and read the result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.rollouts import start as rollouts
from covey.controllers.domain.services.replicas import localized
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.volumes.changes import volumes_changed
from covey.controllers.plan.diff import differences
from covey.controllers.plan.simulator import Simulator, outdated_in
from covey.controllers.plan.task_counts import (
    WantedSlots,
    count_tasks,
    finish_unpaced,
    wanted_slots,
)
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import Manifest, Service, Task
from covey.schemas.api.core import Outcome
from covey.schemas.api.plan import Plan, Stall, Unfit
from covey.schemas.manifest.volume_changes import VolumeChanges
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.task import Cause

_HURRIED_PARALLELISM = 100


class Limits(NamedTuple):
    """In decisions plus writes, for all the services of one plan."""

    exact: int = 25_000
    """At the services' own pace. A replacement takes 24, so this covers about 1,000."""
    hurried: int = 200_000


_LIMITS = Limits()


class _Applied(NamedTuple):
    """A service just after the apply, before any controller has acted."""

    old: Service | None
    new: Service
    slots: WantedSlots
    canaries: int
    volumes: VolumeChanges | None


def copy_of(view: View) -> View:
    """The view without indexes. The objects are frozen, so they are shared."""
    copy = View(KINDS.values())
    for kind in KINDS.values():
        for key, obj in view.all(kind).items():
            copy.put(kind, key, obj)
    return copy


def plan_manifests(
    view: View,
    manifests: Sequence[Manifest],
    moment: Moment,
    limits: Limits = _LIMITS,
    *,
    region: str = "local",
) -> list[Plan]:
    """One for each manifest. It raises what the apply would, and leaves `view` as it is.

    A multi-region manifest is planned for `region` alone, as if no other region came first.
    """
    view = copy_of(view)
    applied = [_apply(view, manifest, region, moment) for manifest in manifests]
    for key in list(view.all(Federation)):
        view.put(Federation, key, None)
    simulator = Simulator(view, [each.new for each in applied], moment)
    if not (ended := simulator.run(limits.exact)):
        simulator.hurry(_HURRIED_PARALLELISM)
        ended = simulator.run(limits.hurried)
    return [_result(simulator, each, ended) for each in applied]


def _apply(view: View, manifest: Manifest, region: str, moment: Moment) -> _Applied:
    old, decision = view.get(Service, manifest.metadata.key), Decision()
    manifest = replace(manifest, spec=localized(manifest.spec, region))
    here = region if manifest.spec.multiregion else None
    new = rollouts.apply(view, manifest, decision, moment, region=here)
    for change in decision.changes:
        view.put(type(change.obj), change.obj.metadata.key, change.new)
    state = ServiceState(view, new)
    canaries = state.canaries_wanted if state.canarying else 0
    return _Applied(old, new, wanted_slots(view, new), canaries, volumes_changed(view, old, new))


def _result(simulator: Simulator, applied: _Applied, ended: bool) -> Plan:
    view, (old, new, slots, canaries, volumes) = simulator.view, applied
    state = ServiceState(view, new)
    unfinished = not state.deployment.status.state.finished
    stall = simulator.stalls.get(new.metadata.key)
    if unfinished and state.deployment.spec.paused:
        stall = stall or Stall(reason="Its deployment is paused.")
    wanted = [
        task
        for _, tasks in sorted(wanted_slots(view, new).items())
        for task in (tasks.main, tasks.surge)
        if task
    ]
    arrived = {task.slot for task in wanted if task.node and task.spec.version == state.target}
    if unfinished or not ended:
        finish_unpaced(simulator, new, slots)
        state = ServiceState(view, new)

    began = old is None or old.rollout.version != new.rollout.version
    changes = tuple(differences(old, new))
    outcome = Outcome.UPDATED if began or changes else Outcome.UNCHANGED
    return Plan(
        name=new.metadata.name,
        namespace=new.metadata.namespace or "",
        outcome=outcome if old else Outcome.CREATED,
        generation=(old and old.metadata.generation) or 0,
        next_version=new.rollout.version if began else None,
        retrying=old is not None and new.rollout.retries > old.rollout.retries,
        changes=changes,
        tasks=count_tasks(state, slots),
        canaries=canaries,
        needs_promotion=canaries > 0 and not new.spec.update.auto_promote,
        deferred=state.count_excused(outdated_in(state)),
        desired=state.desired,
        reached=len(arrived),
        unfit=_unfit(wanted),
        stall=stall,
        volumes=volumes,
        hurried=new.metadata.key in simulator.hurried,
        cut_short=not ended and stall is None and len(arrived) < state.desired,
    )


def _unfit(wanted: Sequence[Task]) -> tuple[Unfit, ...]:
    """The scheduler gives its fullest reason to the lowest slot, so that one is quoted."""
    waiting: dict[Cause, list[Task]] = {}
    for task in wanted:
        if task.placement is None and task.status.cause:
            waiting.setdefault(task.status.cause, []).append(task)
    return tuple(
        Unfit(tasks=len(tasks), cause=cause, reason=tasks[0].status.reason)
        for cause, tasks in waiting.items()
    )
