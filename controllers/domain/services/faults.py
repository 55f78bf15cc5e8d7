"""What can be wrong with a service although its tasks are ready."""

from collections import Counter
from collections.abc import Iterator

from covey.bus.cache.view import Index
from covey.controllers.domain.services.explain import explain_slot, sentence
from covey.controllers.domain.services.state import ServiceState
from covey.schemas import Task, TaskState
from covey.schemas.objects.service import ImagePins


class BuildsByVersion(Index):
    """How many running tasks of each version have each build of each image."""

    kinds = (Task,)

    def __init__(self) -> None:
        self.counts: dict[str, Counter[tuple[str, str]]] = {}

    def update(self, old: Task | None, new: Task | None) -> None:
        for task, step in ((old, -1), (new, +1)):
            if task and task.status.images and task.status.state is TaskState.RUNNING:
                counts = self.counts.pop(task.version_key, Counter[tuple[str, str]]())
                counts.update(dict.fromkeys(task.status.images.items(), step))
                if counts := +counts:
                    self.counts[task.version_key] = counts


def describe_faults(standing: ServiceState) -> str:
    """Each of these makes the service degraded. Empty if there is none."""
    return " ".join((*_crash_loops(standing), *_mixed_builds(standing), *_old_values(standing)))


def describe_kept_tasks(standing: ServiceState) -> str:
    """The tasks that run on although they were to stop, since nothing can take their place."""
    sentences: list[str] = []
    short = standing.shortfall
    if kept := short > 0 and standing.surplus()[:short]:
        slots = f"Slot {kept[0]} runs" if len(kept) == 1 else f"{len(kept)} surplus slots run"
        sentences.append(f"{slots} on until the remaining ones are ready.")
    blocked = standing.slots(lambda s: s.ready and s.surge_stuck and s.surge_version == s.version)
    if (slot := next(blocked, None)) is not None:
        sentences.append(f"Slot {slot} has yet to leave its node. {explain_slot(standing, slot)}")
    return " ".join(sentences)


def _crash_loops(standing: ServiceState) -> Iterator[str]:
    """Those that are up between two crashes. The others are in trouble, and explained as such."""
    slots = list(standing.slots(lambda slot: slot.crash_looping and slot.ready))
    task = standing.census.occupants(slots[0]).main if slots else None
    if task and (restarts := task.spec.restarts):
        others = f", like {len(slots) - 1} more" if slots[1:] else ""
        yield (
            f"Slot {slots[0]} crashed {restarts.streak} times in a row and has had no stable run "
            f"since{others}. The last time: {sentence(restarts.last_failure)}"
        )


def _mixed_builds(standing: ServiceState) -> Iterator[str]:
    key = standing.service.version_key(standing.target)
    counts = standing.view.index(BuildsByVersion).counts.get(key, Counter[tuple[str, str]]())
    builds: dict[str, list[str]] = {}
    for (image, build), count in sorted(counts.items()):
        builds.setdefault(image, []).append(f"{count} of {_short(build)}")
    pins = standing.view.get(ImagePins, key)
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


def _old_values(standing: ServiceState) -> Iterator[str]:
    for content in standing.version(standing.target).passed_over:
        kind, _, name = content.partition("/")
        yield (
            f"It runs an earlier value of {kind} {name}, because the current one was rolled back. "
            f"`covey {kind} set {name}` or `covey rollout restart` tries again."
        )
