"""Waiting until a service has settled or stopped, where no deployment gives a verdict."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from covey.cli.output.deployments import is_news, stays_degraded, summary
from covey.cli.output.text import counted, say, warn
from covey.cli.wait.last_lines import output_of
from covey.cli.wait.loop import Deadline, Progress, WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import NotFound
from covey.schemas import Deployment, Desired, Health, Service, Task


class ServiceWait:
    def __init__(self, target: WaitTarget) -> None:
        self._target = target
        self._label = target.label
        self._progress = Progress(self._label)
        self._tasks = partial(
            target.client.list, Task, namespace=target.namespace, service=target.name
        )

    async def until_settled(self, replicas: int | None) -> None:
        """Until it is healthy with that many replicas, and any others have ended."""
        service = await self._target.service()
        deadline = self._target.deadline.or_else(service.spec.update.deadline.total_seconds())
        while True:
            if service.spec.replicas != replicas:
                now = counted(service.spec.replicas or 0, "replica")
                raise WaitFailed(f"{self._label}: superseded by another change, to {now}")
            if service.status.health is not Health.HEALTHY and not stays_degraded(service):
                await self._refuse_if_given_up(service, deadline)
                if not deadline.left:
                    raise await self._target.timed_out(f"waiting for health; {summary(service)}")
                if is_news(service):
                    steps = (service.status.ready, service.status.desired)
                    self._progress.show(summary(service), steps)
                service = await self._target.next(service, deadline)
            elif replicas is not None and await self._still_stopping(service, replicas, deadline):
                service = await self._target.service()
            elif stays_degraded(service):
                raise WaitFailed(f"{self._label}: {summary(service)}")
            else:
                say(f"{self._label}: {summary(service)}")
                return

    async def until_stopped(self, deleted: Service) -> None:
        """Until each task of the deleted service has ended or, unless it is fenced, is lost."""
        stop = deleted.spec.task.stop
        limit = deleted.spec.update.deadline + stop.delay + stop.grace
        if deleted.spec.disconnect.policy == "fence":
            limit += deleted.spec.disconnect.after or timedelta()
        deadline = self._target.deadline.or_else(limit.total_seconds())
        while await self._still_stopping(deleted, 0, deadline):
            pass

    async def _refuse_if_given_up(self, service: Service, deadline: Deadline) -> None:
        """A slot that has given up stays empty, so waiting for health would be in vain."""
        status = service.status
        short = status.health in (Health.DEGRADED, Health.DOWN)
        if not short or status.observed_generation != service.metadata.generation:
            return
        request = partial(self._tasks, gave_up=True)
        if not (ended := await deadline.ask(request)):
            return
        deployment = await self._target.read(Deployment, service.rollout.deployment)
        if task := next((t for t in ended if _stays_empty(t, service, deployment)), None):
            place = f"slot {task.spec.slot}" if task.spec.slot else f"its slot on {task.spec.node}"
            name, reason = task.metadata.name, task.status.reason or task.status.state
            output = await output_of(self._target.client, self._target.namespace, name)
            raise WaitFailed(
                f"{self._label}: cannot become healthy, because {place} has given up. "
                f"Task {name} on {task.node}: {reason}{output}\n"
                "Applying the manifest again retries it."
            )

    async def _still_stopping(self, service: Service, keep: int, deadline: Deadline) -> bool:
        """Whether tasks beyond the first `keep` slots remain. If so, it waits for news of one.

        Lost ones count only under `fence`, where their end is sure to be known soon.
        """
        request = partial(self._tasks, finished=False)
        fenced = service.spec.disconnect.policy == "fence"
        tasks = [
            task
            for task in await deadline.ask(request)
            if task.metadata.owner_uid == self._target.uid and not 0 < (task.spec.slot or 0) <= keep
        ]
        if not fenced:
            lost, tasks = tasks, [task for task in tasks if not task.status.lost]
            if lost and not tasks:
                nodes = ", ".join(sorted({task.node or "" for task in lost}))
                warn(
                    f"{self._label}: {counted(len(lost), 'lost task')} may run on until the "
                    f"control plane hears from {nodes}"
                )
        if not tasks:
            return False
        remaining = counted(len(tasks), "task")
        if not deadline.left:
            raise await self._target.timed_out(f"with {remaining} still to stop")
        self._progress.show(f"waiting for {remaining} to stop")
        with suppress(NotFound):
            await deadline.ask(lambda: self._target.client.changed(tasks[-1], wait=deadline.hold))
        return True


def _stays_empty(task: Task, service: Service, deployment: Deployment) -> bool:
    """Whether a task that gave up leaves a desired slot empty, with no retry or update to come."""
    spec, rollout = task.spec, service.rollout
    halted = deployment.status.state.given_up
    return (
        task.metadata.owner_uid == service.metadata.uid
        and spec.desired is Desired.SHUTDOWN
        and (spec.slot or 0) <= (service.spec.replicas or 0)
        and (spec.retries or 0) >= rollout.retries
        and (spec.version == rollout.version or halted)
    )
