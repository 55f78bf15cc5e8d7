"""Pins a version's images to the digests that its first task found, so all nodes run the same."""

from collections.abc import Iterable, Mapping

from covey.bus.cache.view import View
from covey.controllers.domain.indexes import TasksByVersion
from covey.controllers.domain.template_specs import template_spec
from covey.controllers.runtime.decision import Decision, Moment
from covey.schemas import ServiceVersion, Task, TaskState
from covey.schemas.objects.service import ImagePins, ImagePinsSpec
from covey.schemas.protocol import Report


def pins_of(view: View, task: Task) -> tuple[dict[str, str] | None, bool]:
    """The pins of the task's version, and whether it has images that are yet to be pinned."""
    if pins := view.get(ImagePins, task.version_key):
        return pins.spec.images, False
    programs = template_spec(view, task).task.programs.values()
    return None, any(program.image for program in programs)


def nodes_using(view: View, pins: ImagePins) -> set[str]:
    tasks = view.index(TasksByVersion)[pins.metadata.key].values()
    return {task.node for task in tasks if task.node and not task.finished}


def pin_images(
    view: View,
    tasks: Iterable[Task],
    reports: Mapping[str, Report],
    decision: Decision,
    moment: Moment,
) -> None:
    """Pin each version that has no pins, if a report on one of these tasks names its builds."""
    found: dict[str, dict[str, str]] = {}
    for task in tasks:
        report = reports.get(task.metadata.uid)
        if not (report and report.images) or view.get(ImagePins, key := task.version_key):
            continue
        if report.state is TaskState.RUNNING or key not in found:
            found[key] = report.images
    for key, images in found.items():
        version = view.all(ServiceVersion)[key].metadata
        metadata = moment.new_metadata(version.name, version.namespace, owner=version.owner)
        spec = ImagePinsSpec(images=_already_running(view, key) or images)
        decision.create(ImagePins(metadata=metadata, spec=spec))


def _already_running(view: View, version_key: str) -> dict[str, str] | None:
    tasks = view.index(TasksByVersion)[version_key].values()
    running = (task.status.images for task in tasks if task.status.state is TaskState.RUNNING)
    return next(filter(None, running), None)
