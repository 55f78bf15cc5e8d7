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
from covey.controllers.plan.task_counts import Roster, count_tasks, lift_pace, roster_of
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


class _Start(NamedTuple):
    """A service just after the apply, before any controller has acted."""

    old: Service | None
    new: Service
    roster: Roster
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

    A multi-region manifest is planned for `region` alone, as if its turn had come.
    """
    view = copy_of(view)
    starts = [_apply(view, manifest, region, moment) for manifest in manifests]
    for key in list(view.all(Federation)):
        view.put(Federation, key, None)
    simulator = Simulator(view, [start.new for start in starts], moment)
    if not (ended := simulator.run(limits.exact)):
        simulator.hurry(_HURRIED_PARALLELISM)
        ended = simulator.run(limits.hurried)
    return [_read(simulator, start, ended) for start in starts]


def _apply(view: View, manifest: Manifest, region: str, moment: Moment) -> _Start:
    old, decision = view.get(Service, manifest.metadata.key), Decision()
    manifest = replace(manifest, spec=localized(manifest.spec, region))
    here = region if manifest.spec.multiregion else None
    new = rollouts.apply(view, manifest, decision, moment, region=here)
    for change in decision.changes:
        view.put(type(change.obj), change.obj.metadata.key, change.new)
    standing = ServiceState(view, new)
    canaries = standing.canaries_wanted if standing.canarying else 0
    return _Start(old, new, roster_of(view, new), canaries, volumes_changed(view, old, new))


def _read(simulator: Simulator, start: _Start, ended: bool) -> Plan:
    view, (old, new, roster, canaries, volumes) = simulator.view, start
    standing = ServiceState(view, new)
    unfinished = not standing.deployment.status.state.finished
    stall = simulator.stalls.get(new.metadata.key)
    if unfinished and standing.deployment.spec.paused:
        stall = stall or Stall(reason="Its deployment is paused.")
    wanted = [
        task
        for _, tasks in sorted(roster_of(view, new).items())
        for task in (tasks.main, tasks.surge)
        if task
    ]
    arrived = {task.slot for task in wanted if task.node and task.spec.version == standing.target}
    if unfinished or not ended:
        lift_pace(view, new, roster, simulator.moment)
        standing = ServiceState(view, new)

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
        tasks=count_tasks(standing, roster),
        canaries=canaries,
        needs_promotion=canaries > 0 and not new.spec.update.auto_promote,
        deferred=standing.count_excused(outdated_in(standing)),
        desired=standing.desired,
        reached=len(arrived),
        unfit=_unfit(wanted),
        stall=stall,
        volumes=volumes,
        hurried=new.metadata.key in simulator.hurried,
        cut_short=not ended and stall is None and len(arrived) < standing.desired,
    )


def _unfit(wanted: Sequence[Task]) -> tuple[Unfit, ...]:
    """The scheduler gives its fullest reason to the lowest slot, so that one speaks for a cause."""
    waiting: dict[Cause, list[Task]] = {}
    for task in wanted:
        if task.placement is None and task.status.cause:
            waiting.setdefault(task.status.cause, []).append(task)
    return tuple(
        Unfit(tasks=len(tasks), cause=cause, reason=tasks[0].status.reason)
        for cause, tasks in waiting.items()
    )
