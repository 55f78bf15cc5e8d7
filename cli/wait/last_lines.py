"""The last output of failed tasks. An error in fetching it never hides the outcome of a wait."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from covey.cli.output.tasks import last_lines_text
from covey.cli.wait.loop import ask_once
from covey.client import Client, ClientError, NotFound
from covey.schemas import Deployment, DeploymentState, Task, TaskState
from covey.schemas.api.findings import LastLines


async def failure_details(client: Client, namespace: str, deployment: Deployment) -> str:
    """Lines to follow the deployment's reason."""
    status = deployment.status
    if status.failed_task:
        return await output_of(client, namespace, status.failed_task)
    text = ""
    if status.state is DeploymentState.FAILED and not deployment.held:
        request = partial(client.list, Task, namespace=namespace, service=deployment.spec.service)
        with suppress(ClientError):
            if task := likely_cause(deployment, await ask_once(request)):
                name = task.metadata.name
                if crashed(task):
                    text = (
                        f"\nTask {name} on {task.node}: {task.status.reason or task.status.state}"
                    )
                text += await output_of(client, namespace, name)
    return text


async def output_of(client: Client, namespace: str, task: str) -> str:
    """The task's last lines, to follow a sentence: each paragraph begins with a line break."""
    request = partial(client.last_lines, task, namespace=namespace)
    try:
        lines = await ask_once(request)
    except NotFound:
        lines = LastLines.collected(task)
    except ClientError as error:
        lines = LastLines(output_problem=f"The output of {task} cannot be shown: {error}.")
    return "".join(f"\n{paragraph}" for paragraph in last_lines_text(task, lines))


def likely_cause(deployment: Deployment, tasks: Iterable[Task]) -> Task | None:
    """For a missed deadline: a task that crashed or was not ready, and so may have caused it.

    Of those that held the deployment up to the end, the reason describes the lowest slot's.
    """
    failed_at = deployment.status.finished_at

    def held_it_up(task: Task) -> bool:
        status, retired_at = task.status, task.spec.retired_at
        if not (failed_at and status.started_at and status.started_at <= failed_at):
            return False
        if retired_at and retired_at < failed_at:
            return False
        return status.ready_at is None or bool(status.unready_at and status.unready_at <= failed_at)

    def is_failing(task: Task) -> bool:
        own = task.spec.version == deployment.spec.version
        return own and (crashed(task) or task.status.ready_at is None)

    def rank(task: Task) -> tuple[bool, bool, int, str, int]:
        spec = task.spec
        return not crashed(task), not held_it_up(task), spec.slot or 0, spec.node or "", -spec.epoch

    candidates = [
        task
        for task in tasks
        if task.metadata.owner_uid == deployment.metadata.owner_uid and task.status.started_at
        if held_it_up(task) or is_failing(task)
    ]
    return min(candidates, key=rank, default=None)


def crashed(task: Task) -> bool:
    return task.status.state in (TaskState.FAILED, TaskState.COMPLETED)
