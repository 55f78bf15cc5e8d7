"""The sentences that say why a service is not healthy, for its status and for `covey why`."""

from collections.abc import Iterator
from datetime import datetime

from covey.bus.cache.view import Index, count_in
from covey.controllers.domain.restarts import attempts_spent, how_it_ended
from covey.controllers.domain.services.eligible_nodes import EligibleNodes, Requirements
from covey.controllers.domain.services.slot_index import SlotProblem, SlotState
from covey.controllers.domain.services.state import ServiceState
from covey.controllers.domain.template_specs import is_fenced, replaceable_at, template_spec
from covey.schemas import DeploymentState, Mode, Node, Task, TaskState
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.task import Cause, Slot
from covey.schemas.units import format_duration

_SUMMARY = {
    SlotProblem.GAVE_UP: "ended and will not be restarted",
    SlotProblem.FAILING: "{are} failing",
    SlotProblem.UNPLACEABLE: "cannot be placed",
    SlotProblem.LOST: "{are} lost",
}
_ENDINGS = {DeploymentState.FAILED: "failed", DeploymentState.CANCELLED: "was cancelled"}


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def format_time(at: datetime) -> str:
    return at.strftime("%Y-%m-%d %H:%M:%S UTC")


def describe_trouble(state: ServiceState) -> str:
    """Each problem with its count, and the reason of its first slot. Empty if there is none."""
    noun = "replicas" if state.service.spec.mode is Mode.REPLICATED else "tasks"
    sentences: list[str] = []
    for trouble, summary in _SUMMARY.items():
        if count := state.count(lambda slot, trouble=trouble: slot.trouble is trouble):
            first = next(state.slots(lambda slot, trouble=trouble: slot.trouble is trouble))
            what = summary.format(are="is" if count == 1 else "are")
            sentences += f"{count} of {state.desired} {noun} {what}.", explain_slot(state, first)
    return " ".join(sentences)


def explain_slot(state: ServiceState, slot: Slot) -> str:
    """Why the slot is not ready."""
    main, surge, gave_up, leaving = state.slot_index.occupants(slot)
    if surge and not surge.serving and (main is None or main.serving):
        return _why_not_ready(surge, leaving)
    if main is None:
        return _why_given_up(state, gave_up) if gave_up else "Its task is yet to be created."
    lost = [task for task in (main, *leaving) if task.status.lost]
    sentences = [_why_lost(state, task) for task in lost[:1]]
    if not main.status.lost:
        sentences.append(_why_not_ready(main, leaving))
    if surge and surge.staged:
        sentences.append(_why_not_ready(surge, leaving))
    return " ".join(sentences)


def _why_given_up(state: ServiceState, task: Task) -> str:
    if state.is_spent(task.spec.spent, state.launch_version):
        return (
            "The last good version had already run to its end in this slot, and was not to "
            "restart, so the rollback does not run it again."
        )
    if task.placement is None:  # A restore ended it.
        ending = f"Task {task.metadata.name} was not started: {how_it_ended(task)}."
        return f"{ending} Apply the manifest again to start the slot."
    policy = template_spec(state.view, task).restart
    spent = attempts_spent(task, policy)
    within = f" within {format_duration(policy.window)}" if policy.window else ""
    rule = (
        f"its {spent} restart attempts{within} are used up"
        if spent and spent == policy.attempts
        else f"restart.when is {policy.when}"
    )
    return f"Task {task.metadata.name} on {task.node}: {how_it_ended(task)}, and {rule}."


def _why_lost(state: ServiceState, task: Task) -> str:
    node = state.view.get(Node, task.node or "")
    heard = node.status.last_heard if node else None
    when = f" at {format_time(heard)}" if heard else ""
    text = f"Node {task.node} went silent{when}." if node else f"Node {task.node} was deleted."
    if node and task.metadata.uid in (node.status.earlier_leases or ()):
        text = f"Node {task.node} was restarted or copied."
    elif node and node.status.presumed_up:
        text += " So did all the others: the control plane may be cut off, so nothing is replaced."
    spec = template_spec(state.view, task)
    if is_fenced(spec):
        return f"{text} Its task is fenced, so no other starts until its lease has surely run out."
    if spec.disconnect.policy == "wait" and task.wanted and not task.spec.node:
        until = replaceable_at(task, spec)
        return f"{text} Its task is not replaced before {format_time(until)}." if until else text
    return text


def why_outdated(state: ServiceState) -> str:
    """Why some tasks are not on their way to the target version; empty if they all are."""
    target, status = state.target, state.deployment.status
    if state.unrunnable:
        return _why_unrunnable(state)

    def is_outdated(slot: SlotState) -> bool:
        return slot.version not in (None, target) or slot.rejected

    outdated = state.count(is_outdated)
    short = f"Version {target} has not reached {outdated} of {state.desired}"
    if outdated and status.state.finished and not state.rolling:
        return f"{short}: its deployment {_ENDINGS[status.state]}. {status.reason}"
    for slot in state.slots(lambda slot: slot.rejected and slot.version == target):
        if (task := state.slot_index.occupants(slot).main) and task.rejection:
            kept = f"{task.metadata.name} could not take it, and runs on as it was"
            return sentence(f"{short}: {kept}: {task.rejection.reason}")
    stuck = state.slots(lambda slot: slot.surge_stuck and slot.surge_version == target)
    if outdated and (slot := next(stuck, None)) is not None:
        detail = f"{explain_slot(state, slot)} {_start_first_advice(state, slot)}".strip()
        return f"{short}: the new task of slot {slot} is held up. {detail}"
    if outdated and outdated == state.count_excused(is_outdated):
        return f"{short}: their nodes are cordoned, down or out of disk space."
    return ""


def _start_first_advice(state: ServiceState, slot: Slot) -> str:
    surge = state.slot_index.occupants(slot).surge
    crowded = surge and not surge.staged and surge.status.cause in (Cause.PORT, Cause.MAX_PER_NODE)
    advice = "It must fit beside the old tasks, unless the update is stop-first, with no canaries."
    return advice if crowded else ""


def _why_unrunnable(state: ServiceState) -> str:
    constraints, needed = state.requirements(state.target)
    if not state.view.index(EligibleNodes)[Requirements(constraints)]:
        return (
            f"No node meets the constraints of version {state.target}: "
            f"{', '.join(constraints)}. The running tasks are kept."
        )
    listed = " and ".join(needed.named())
    advice = needed.advice_for(node for node in state.view.all(Node).values() if node.open)
    return f"No node can run version {state.target}, which needs {listed}. {advice}"


def _why_not_ready(task: Task, leaving: list[Task]) -> str:
    name, status, restarts = task.metadata.name, task.status, task.spec.restarts
    if task.finished:
        return sentence(f"Task {name} on {task.node}: {how_it_ended(task)}")
    if task.placement is None and status.reason:
        return sentence(status.reason)
    if task.placement and status.reason:
        return sentence(f"Task {name} on {task.node} is not ready: {status.reason}")
    if restarts and restarts.streak:
        crashes = f"It crashed {restarts.streak} times in a row. " if restarts.streak > 1 else ""
        return f"{crashes}The last task ended: {sentence(restarts.last_failure)}"
    if task.placement and task.staged and not status.prepared:
        return f"Task {name} is being prepared on {task.node}."
    if task.placement and not (task.staged and leaving):
        return f"Task {name} is starting on {task.node}."
    if leaving:
        return f"It waits for {leaving[0].metadata.name} on {leaving[0].node} to end."
    return f"Task {name} is about to be placed."


class BuildsByVersion(Index):
    """How many running tasks of each version have each build of each image."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.counts: dict[str, dict[tuple[str, str], int]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        for task, step in ((old, -1), (new, +1)):
            if task and task.status.images and task.status.state is TaskState.RUNNING:
                for build in task.status.images.items():
                    count_in(self.counts, task.version_key, build, step)


def describe_faults(state: ServiceState) -> str:
    """What makes a service degraded although its tasks are ready. Empty if nothing does."""
    return " ".join((*_crash_loops(state), *_mixed_builds(state), *_old_values(state)))


def describe_kept_tasks(state: ServiceState) -> str:
    """The tasks that run on although they were to stop, since nothing can take their place."""
    sentences: list[str] = []
    short = state.shortfall
    if kept := short > 0 and state.surplus()[:short]:
        slots = f"Slot {kept[0]} runs" if len(kept) == 1 else f"{len(kept)} surplus slots run"
        sentences.append(f"{slots} on until the remaining ones are ready.")
    blocked = state.slots(lambda s: s.ready and s.surge_stuck and s.surge_version == s.version)
    if (slot := next(blocked, None)) is not None:
        sentences.append(f"Slot {slot} has yet to leave its node. {explain_slot(state, slot)}")
    return " ".join(sentences)


def _crash_loops(state: ServiceState) -> Iterator[str]:
    """The slots that are up between two crashes. `describe_trouble` covers those that are down."""
    slots = list(state.slots(lambda slot: slot.crash_looping and slot.ready))
    task = state.slot_index.occupants(slots[0]).main if slots else None
    if task and (restarts := task.spec.restarts):
        others = f", like {len(slots) - 1} more" if slots[1:] else ""
        yield (
            f"Slot {slots[0]} crashed {restarts.streak} times in a row and has had no stable run "
            f"since{others}. The last time: {sentence(restarts.last_failure)}"
        )


def _mixed_builds(state: ServiceState) -> Iterator[str]:
    key = state.service.version_key(state.target)
    counts = state.view.index(BuildsByVersion).counts.get(key, {})
    builds: dict[str, list[str]] = {}
    for (image, build), count in sorted(counts.items()):
        builds.setdefault(image, []).append(f"{count} of {_short(build)}")
    pins = state.view.get(ImagePins, key)
    for image, found in builds.items():
        pinned = pins and pins.spec.images.get(image)
        if len(found) > 1:
            mix = f"Its tasks run {len(found)} different builds of {image} ({', '.join(found)})."
        elif pinned and (image, pinned) not in counts:
            mix = f"Its tasks run another build of {image} than it first ran, {_short(pinned)}."
        else:
            continue
        yield f"{mix} Give all nodes the same one, or use a registry; then `covey rollout restart`."


def _short(build: str) -> str:
    return build.rpartition(":")[2][:12]


def _old_values(state: ServiceState) -> Iterator[str]:
    for content in state.version(state.target).passed_over:
        kind, _, name = content.partition("/")
        yield (
            f"It runs an earlier value of {kind} {name}, because the current one was rolled back. "
            f"`covey {kind} set {name}` or `covey rollout restart` tries again."
        )
