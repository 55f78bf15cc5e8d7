"""What a failed deployment's tasks can say about the cause."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from ..client import ClientError
from ..schemas import Deployment, DeploymentState, Task, TaskState
from .phrases import last_lines
from .subject import Subject

_LINES_READ = 200
_LINES_SHOWN = 20


async def evidence(subject: Subject, deployment: Deployment) -> str:
    """Lines to follow the deployment's reason. Trouble in fetching them never hides the verdict."""
    status = deployment.status
    if status.failed_task or status.state is not DeploymentState.FAILED:
        return last_lines(status.failed_task, status.stderr)
    client, once, text = subject.client, subject.patience.at_most(0), ""
    with suppress(ClientError):
        request = partial(client.list, Task, namespace=subject.namespace, service=subject.name)
        if task := suspect(deployment, await once.ask(request)):
            name, stderr = task.metadata.name, task.status.stderr
            if _crashed(task):
                text = f"\nTask {name} on {task.node}: {task.status.reason or task.status.state}"
            if not stderr:  # Only a failed task's status has it.
                page = await once.ask(
                    partial(client.logs, name, namespace=subject.namespace, tail=_LINES_READ)
                )
                lines = [line.text for line in page.lines if line.stream == "stderr"]
                stderr = "\n".join(lines[-_LINES_SHOWN:])
            text += last_lines(name, stderr)
    return text


def suspect(deployment: Deployment, tasks: Iterable[Task]) -> Task | None:
    """For a missed deadline: the task that the reason names, or a crash, or one never ready."""

    def is_named(task: Task) -> bool:
        return f"Task {task.metadata.name} " in deployment.status.reason

    def is_amiss(task: Task) -> bool:
        own = task.spec.version == deployment.spec.version
        return own and (_crashed(task) or task.status.ready_at is None)

    suspects = [
        task
        for task in tasks
        if task.metadata.owner_uid == deployment.metadata.owner_uid and task.status.started_at
        if is_named(task) or is_amiss(task)
    ]
    return max(suspects, key=lambda t: (_crashed(t), is_named(t), t.spec.epoch), default=None)


def _crashed(task: Task) -> bool:
    return task.status.state in (TaskState.FAILED, TaskState.COMPLETED)
