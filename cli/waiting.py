"""Waiting for the outcome of a change to one service, and saying how it goes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from ..client import Client, ClientError, NotFound
from ..schemas import Deployment, DeploymentState, Desired, Health, Service, Task
from ..schemas.kinds import S
from .outcome import LINE_SECONDS, No, Progress, missing_leaders
from .patience import Patience
from .text import counted, indented, say, service_label

_CATCH_UP_SECONDS = 5
_WATCHER_SECONDS = 30
"""How late the deployment watcher may be with its verdict."""


class Wait:
    def __init__(
        self, client: Client, namespace: str, name: str, uid: str, patience: Patience
    ) -> None:
        self._client = client
        self._namespace, self._name, self._uid = namespace, name, uid
        self._patience = patience
        self._label = service_label(namespace, name)
        self._progress = Progress(self._label)

    async def until_deployed(self, name: str) -> None:
        deadline = (await self._read(Service, self._name)).spec.update.deadline
        reporting = asyncio.create_task(self._report())
        try:
            deployment = await self._follow(await self._read(Deployment, name), deadline)
        finally:
            reporting.cancel()
            await asyncio.gather(reporting, return_exceptions=True)
        version, status = deployment.spec.version, deployment.status
        service = await self._read(Service, self._name)
        if not status.state.finished:
            raise await self._timed_out(f"deploying version {version}; {_summary(service)}")
        if status.state is not DeploymentState.SUCCESSFUL:
            ending = "failed" if status.state is DeploymentState.FAILED else "was cancelled"
            text = f"{self._label}: the deployment of version {version} {ending}: {status.reason}"
            raise No(text + _last_lines(status.failed_task, status.stderr))
        # The status follows a moment later, and a `covey status` that comes next should agree.
        briefly = self._patience.at_most(_CATCH_UP_SECONDS)
        while service.status.health is not Health.HEALTHY and briefly.left:
            service = await self._next(service, self._patience)
        say(f"{self._label}: version {version} is deployed; {_summary(service)}")

    async def until_settled(self, replicas: int | None) -> None:
        """Until it is healthy with that many replicas, and any others have ended."""
        service = await self._read(Service, self._name)
        patience = self._patience.or_else(service.spec.update.deadline.total_seconds())
        while True:
            if service.spec.replicas != replicas:
                now = counted(service.spec.replicas or 0, "replica")
                raise No(f"{self._label}: superseded by another change, to {now}")
            if service.status.health is not Health.HEALTHY:
                await self._refuse_if_given_up(service, patience)
                if not patience.left:
                    raise await self._timed_out(f"waiting for health; {_summary(service)}")
                self._show(service)
                service = await self._next(service, patience)
            elif replicas is not None and await self._still_stopping(service, replicas, patience):
                service = await self._read(Service, self._name)
            else:
                say(f"{self._label}: {_summary(service)}")
                return

    async def until_stopped(self, deleted: Service) -> None:
        """Until each task of the deleted service has ended or, unless it is fenced, is lost."""
        stop = deleted.spec.task.stop
        limit = deleted.spec.update.deadline + stop.delay + stop.grace
        if deleted.spec.disconnect.policy == "fence":
            limit += deleted.spec.disconnect.after or timedelta()
        patience = self._patience.or_else(limit.total_seconds())
        while await self._still_stopping(deleted, 0, patience):
            pass

    async def _follow(self, deployment: Deployment, deadline: timedelta) -> Deployment:
        """To its end. The watcher enforces the deadline; this ends the wait if there is none."""
        limit = deadline.total_seconds() + _WATCHER_SECONDS
        patience = self._patience.or_else(limit)
        while not deployment.status.state.finished and patience.left:
            previous, deployment = deployment, await self._next(deployment, patience)
            if deployment != previous:
                patience = self._patience.or_else(limit)
        return deployment

    async def _refuse_if_given_up(self, service: Service, patience: Patience) -> None:
        """A slot that has given up stays empty, so waiting for health would be in vain."""
        status = service.status
        short = status.health in (Health.DEGRADED, Health.DOWN)
        if not short or status.observed_generation != service.metadata.generation:
            return
        request = partial(
            self._client.list, Task, namespace=self._namespace, service=self._name, gave_up=True
        )
        if not (ended := await patience.ask(request)):
            return
        deployment = await self._read(Deployment, service.rollout.deployment)
        if task := next((t for t in ended if _stays_empty(t, service, deployment)), None):
            place = f"slot {task.spec.slot}" if task.spec.slot else f"its slot on {task.spec.node}"
            name, reason = task.metadata.name, task.status.reason or task.status.state
            raise No(
                f"{self._label}: cannot become healthy, because {place} has given up. "
                f"Task {name} on {task.node}: {reason}{_last_lines(name, task.status.stderr)}\n"
                "Applying the manifest again retries it."
            )

    async def _still_stopping(self, service: Service, keep: int, patience: Patience) -> bool:
        """Whether tasks beyond the first `keep` slots remain. If so, it waits for news of one.

        Lost ones count only under `fence`, where their end is sure to be known soon.
        """
        request = partial(
            self._client.list, Task, namespace=self._namespace, service=self._name, finished=False
        )
        fenced = service.spec.disconnect.policy == "fence"
        tasks = [
            task
            for task in await patience.ask(request)
            if task.metadata.owner_uid == self._uid and not 0 < (task.spec.slot or 0) <= keep
            if fenced or not task.status.lost
        ]
        if not tasks:
            return False
        remaining = counted(len(tasks), "task")
        if not patience.left:
            raise await self._timed_out(f"with {remaining} still to stop")
        self._progress.show(f"waiting for {remaining} to stop")
        with suppress(NotFound):
            await patience.ask(lambda: self._client.changed(tasks[-1], wait=patience.hold))
        return True

    async def _timed_out(self, doing: str) -> No:
        leaderless = await missing_leaders(self._client, self._namespace)
        return No("\n".join([f"{self._label}: timed out {doing}", *leaderless]))

    async def _report(self) -> None:
        """Print progress until cancelled. Errors are left to the wait that it accompanies."""
        service = None
        while True:
            with suppress(ClientError):
                service = await (
                    self._client.changed(service, wait=self._patience.hold)
                    if service
                    else self._client.get(Service, self._name, namespace=self._namespace)
                )
                self._show(service)
            await asyncio.sleep(LINE_SECONDS)

    async def _read(self, kind: type[S], name: str) -> S:
        request = partial(self._client.get, kind, name, namespace=self._namespace)
        return await self._still_there(request, self._patience)

    async def _next(self, obj: S, patience: Patience) -> S:
        return await self._still_there(
            lambda: self._client.changed(obj, wait=patience.hold), patience
        )

    async def _still_there(self, request: Callable[[], Awaitable[S]], patience: Patience) -> S:
        with suppress(NotFound):
            obj = await patience.ask(request)
            if self._uid in (obj.metadata.uid, obj.metadata.owner_uid):
                return obj
        raise No(f"{self._label}: the service was deleted meanwhile")

    def _show(self, service: Service) -> None:
        current = service.status.observed_generation == service.metadata.generation
        if current or service.status.health is Health.UNKNOWN:
            self._progress.show(_summary(service))


def _stays_empty(task: Task, service: Service, deployment: Deployment) -> bool:
    """Whether a task that gave up leaves a desired slot empty, with no retry or update to come."""
    spec, rollout = task.spec, service.rollout
    halted = deployment.status.state in (DeploymentState.FAILED, DeploymentState.CANCELLED)
    return (
        task.metadata.owner_uid == service.metadata.uid
        and spec.desired is Desired.SHUTDOWN
        and (spec.slot or 0) <= (service.spec.replicas or 0)
        and (spec.retries or 0) >= rollout.retries
        and (spec.version == rollout.version or halted)
    )


def _last_lines(task: str | None, stderr: str | None) -> str:
    return f"\nLast lines of stderr of {task}:\n{indented(stderr)}" if stderr else ""


def _summary(service: Service) -> str:
    status = service.status
    text = f"{status.health}, {status.ready}/{status.desired} ready"
    if status.health is not Health.HEALTHY:
        text += f", {status.up_to_date} up to date"
    return f"{text}: {status.reason}" if status.reason else text
