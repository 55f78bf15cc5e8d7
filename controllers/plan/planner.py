"""From manifests to plans: apply them to a copy, simulate what follows, and read the result."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from covey.bus.cache.view import View
from covey.controllers.domain.rollouts import start as rollouts
from covey.controllers.domain.services.replicas import localized
from covey.controllers.domain.services.slot_index import SlotIndex, SlotTasks
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.services.versions import (
    current_deployment,
    spec_changes,
    version_spec,
)
from covey.controllers.domain.volumes.changes import volumes_changed
from covey.controllers.domain.volumes.shared import shared_holds
from covey.controllers.orchestration.orchestrator import Key
from covey.controllers.plan.simulator import Simulator, outdated_in, set_parallelism
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.scheduler.shared_volumes import deleted_owner
from covey.schemas import Deployment, Manifest, Service, ServiceSpec, Task
from covey.schemas.api.core import Outcome
from covey.schemas.api.plan import Difference, Plan, Stall, TaskCounts, Unfit
from covey.schemas.manifest.diff import Effect
from covey.schemas.manifest.limits import MAX_COUNT
from covey.schemas.manifest.models.network import Network
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.manifest.volume_changes import VolumeChanges
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.kinds import KINDS
from covey.schemas.objects.task import Cause, Slot

_WantedSlots = dict[Slot, SlotTasks]

_BY_EFFECT = {Effect.NONE: "leave", Effect.IN_PLACE: "in_place", Effect.REPLACE: "replace"}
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
    slots: _WantedSlots
    canaries: int
    volumes: VolumeChanges | None
    hook: tuple[str, ...] | None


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
    for task in leaving_shared_volumes(view):
        view.put(Task, task.metadata.key, None)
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
    deployment, before = current_deployment(view, new), new.spec.update.before
    began = old is None or old.rollout.deployment != new.rollout.deployment
    hook = before.command if before and deployment.spec.hook and began else None
    rules = new.spec.multiregion
    if rules and before and before.regions == "first" and rules.regions[0].name != region:
        hook = None
    if (
        deployment.held
    ):  # The dry run is of what follows, once the dependencies and the hook are done.
        cleared = replace(deployment, status=replace(deployment.status, cleared=True))
        view.put(Deployment, deployment.metadata.key, cleared)
    view.put(Service, new.metadata.key, replace(new, spec=replace(new.spec, depends_on={})))
    state = ServiceState(view, new)
    canaries = state.canaries_wanted if state.canarying else 0
    return _Applied(
        old, new, _wanted_slots(view, new), canaries, volumes_changed(view, old, new), hook
    )


def _result(simulator: Simulator, applied: _Applied, ended: bool) -> Plan:
    view, (old, new, slots, canaries, volumes, hook) = simulator.view, applied
    state = ServiceState(view, new)
    unfinished = not state.deployment.status.state.finished
    stall = simulator.stalls.get(new.metadata.key)
    if unfinished and state.deployment.spec.paused:
        stall = stall or Stall(reason="Its deployment is paused.")
    wanted = [
        task
        for _, tasks in sorted(_wanted_slots(view, new).items())
        for task in (tasks.main, tasks.surge)
        if task
    ]
    arrived = {task.slot for task in wanted if task.node and task.spec.version == state.target}
    if unfinished or not ended:
        _finish_unpaced(simulator, new, slots)
        state = ServiceState(view, new)

    began = old is None or old.rollout.version != new.rollout.version
    changes = tuple(_differences(old, new))
    outcome = Outcome.UPDATED if began or changes else Outcome.UNCHANGED
    return Plan(
        name=new.metadata.name,
        namespace=new.metadata.namespace or "",
        outcome=outcome if old else Outcome.CREATED,
        generation=(old and old.metadata.generation) or 0,
        next_version=new.rollout.version if began else None,
        retrying=old is not None and new.rollout.retries > old.rollout.retries,
        changes=changes,
        tasks=_count_tasks(state, slots),
        canaries=canaries,
        needs_promotion=canaries > 0 and not new.spec.update.auto_promote,
        deferred=state.count_excused(outdated_in(state)),
        desired=state.desired,
        reached=len(arrived),
        unfit=unfit_of(wanted),
        stall=stall,
        volumes=volumes,
        hook=hook,
        hurried=new.metadata.key in simulator.hurried,
        cut_short=not ended and stall is None and len(arrived) < state.desired,
    )


def leaving_shared_volumes(view: View) -> list[Task]:
    """Those of deleted services and jobs. A dry run is of what follows once they have ended."""
    holders = (task for task in view.all(Task).values() if any(shared_holds(task)))
    return [task for task in holders if not task.status.lost and deleted_owner(view, task)]


def unfit_of(wanted: Sequence[Task]) -> tuple[Unfit, ...]:
    """The scheduler gives its fullest reason to the lowest slot, so that one is quoted."""
    waiting: dict[Cause, list[Task]] = {}
    for task in wanted:
        if task.placement is None and task.status.cause:
            waiting.setdefault(task.status.cause, []).append(task)
    return tuple(
        Unfit(tasks=len(tasks), cause=cause, reason=tasks[0].status.reason)
        for cause, tasks in waiting.items()
    )


def _wanted_slots(view: View, service: Service) -> _WantedSlots:
    """The slots that have a wanted task."""
    index = view.index(SlotIndex)[service.metadata.uid]
    slots = ((slot, index.occupants(slot)) for slot in index.tasks)
    return {slot: tasks for slot, tasks in slots if tasks.main or tasks.surge}


def _finish_unpaced(simulator: Simulator, service: Service, before: _WantedSlots) -> None:
    """Have the orchestrator decide at once for the slots that the simulation never reached."""
    view, moment = simulator.view, simulator.moment
    key, deployment = service.metadata.key, current_deployment(view, service)
    set_parallelism(view, view.all(Service)[key], MAX_COUNT)
    spec, status = replace(deployment.spec, paused=False), replace(deployment.status, promoted=True)
    view.put(Deployment, deployment.metadata.key, replace(deployment, spec=spec, status=status))
    orchestrator = simulator.orchestrator_of(service)
    for slot in (*before, None):
        while changes := orchestrator.reconcile(view, Key(key, slot), moment).changes:
            for change in changes:
                view.put(Task, change.obj.metadata.key, change.new)


def _count_tasks(state: ServiceState, before: _WantedSlots) -> TaskCounts:
    """How many tasks the apply starts, stops, replaces, updates in place and leaves alone."""
    counts = Counter[str]()
    excused = set(state.excused())
    versions = {task.spec.version for tasks in before.values() for task in tasks[:2] if task}
    effects = {version: state.effect(version) for version in versions}
    for slot, (main, surge, _, _) in before.items():
        was, now = main or surge, state.slot_index.occupants(slot)
        successor = now.surge or now.main
        assert was is not None
        if successor is None:
            counts["stop"] += 1
        elif successor.metadata.uid != was.metadata.uid:
            counts["replace"] += 1
        elif slot in excused and successor.spec.version == was.spec.version:
            counts["leave"] += 1
        else:
            counts[_BY_EFFECT[effects[was.spec.version]]] += 1
    start = state.desired - (len(before) - counts["stop"])
    # The canaries and start-first tasks of a rollout that this one supersedes.
    extras = (surge for main, surge, _, _ in before.values() if main and surge)
    counts["stop"] += sum(not state.view.all(Task)[t.metadata.key].wanted for t in extras)
    return TaskCounts(start=start, **counts)


def _differences(old: Service | None, new: Service) -> Iterator[Difference]:
    """The fields that change. For a new service, those that are not at their defaults."""
    before, after = old.metadata.labels if old else {}, new.metadata.labels
    for key in before | after:
        if (was := before.get(key)) != (now := after.get(key)):
            yield Difference(path=f"metadata.labels.{key}", old=was, new=now, effect=Effect.NONE)
    base = _in_force(old) if old else _blank(new.spec.task)
    for path, was, now, effect in spec_changes(base, _in_force(new)):
        if old:
            yield Difference(path=path, old=was, new=now, effect=effect)
        else:  # It has no tasks to affect.
            yield Difference(path=path, new=now, effect=Effect.NONE)


def _blank(task: TaskTemplate) -> ServiceSpec:
    """A spec of defaults. The default network mode depends on whether there is an image."""
    usual = TaskTemplate(image=task.image).network_mode
    mode = task.network.mode and usual
    return ServiceSpec(task=TaskTemplate(network=Network(mode=mode)))


def _in_force(service: Service) -> ServiceSpec:
    """With this region's `env`, and with its count in `replicas` alone."""
    spec, here = service.spec, service.rollout.region
    if rules := spec.multiregion:
        listed = tuple(replace(r, replicas=None) if r.name == here else r for r in rules.regions)
        rules = replace(rules, regions=listed)
    return replace(spec, task=version_spec(spec, here).task, multiregion=rules)
