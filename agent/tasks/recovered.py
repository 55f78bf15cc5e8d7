"""A run's task that the store lost, and has rebuilt from its receipt. No I/O.

The store may have lost its version too. It then sends a placeholder spec, and no secrets.
"""

from dataclasses import replace

from covey.agent.tasks.lifecycle import Observations
from covey.agent.tasks.task_record import TaskRecord
from covey.schemas.manifest.models.service import ServiceSpec
from covey.schemas.objects.secrets import SecretValues, keys_used, spoken
from covey.schemas.objects.task import Cause, TaskState
from covey.schemas.objects.template_spec import TemplateSpec
from covey.schemas.protocol import Report


def is_placeholder(spec: TemplateSpec) -> bool:
    return not (spec.task.image or spec.task.command)


def with_own_template(spec: TemplateSpec, record: TaskRecord) -> TemplateSpec:
    """Return a spec that does not read as an edit of the task's checks and `stop`."""
    return ServiceSpec(task=record.config.template, restart=spec.restart) if record.config else spec


def failed_for_secrets(
    record: TaskRecord, seen: Observations, secrets: SecretValues
) -> TaskRecord | None:
    """Return the final record of a task whose main program is waiting for what will never come."""
    if record.final or None in seen or not record.config:
        return None
    missing = next((key for key in keys_used(record.config.template) if key not in secrets), None)
    if missing is None:
        return None
    final = Report(
        uid=record.uid,
        state=TaskState.FAILED,
        reason=f"the store has lost its version, so it cannot get {spoken(missing)}",
        cause=Cause.START,
        unstarted=not (seen or record.begun),
    )
    return replace(record, final=final)
