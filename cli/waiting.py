"""Waiting for the outcome of a change to one service, and saying how it goes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial

from ..client import Client, ClientError, NotFound
from ..schemas import Deployment, DeploymentState, Health, Service, Task
from ..schemas.kinds import S
from .exits import Exit
from .patience import Patience
from .text import counted, indented, say, service_label, warn

_AT_ONCE = 20
_LINE_SECONDS = 0.25
"""Between progress lines, so that a large service does not print thousands."""
_CATCH_UP_SECONDS = 5
_WATCHER_SECONDS = 30
"""How late the deployment watcher may be with its verdict."""


class _No(Exception):
    """The outcome is not the one that was asked for."""


async def outcome_of(waits: Iterable[Callable[[], Awaitable[None]]]) -> Exit:
    """Run a `Wait`'s method for each service. One that ends badly does not stop the others."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def succeeds(wait: Callable[[], Awaitable[None]]) -> bool:
        async with turns:
            try:
                await wait()
            except _No as no:
                warn(str(no))
                return False
            return True

    tasks = [asyncio.create_task(succeeds(wait)) for wait in waits]
    try:
        return Exit.YES if all(await asyncio.gather(*tasks)) else Exit.NO
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Wait:
    def __init__(
        self, client: Client, namespace: str, name: str, uid: str, patience: Patience
    ) -> None:
        self._client = client
        self._namespace, self._name, self._uid = namespace, name, uid
        self._patience = patience
        self._label = service_label(namespace, name)
        self._line = ""
        self._quiet_until = 0.0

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
            if status.stderr:
                text += (
                    f"\nLast lines of stderr of {status.failed_task}:\n{indented(status.stderr)}"
                )
            raise _No(text)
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
                raise _No(f"{self._label}: superseded by another change, to {now}")
            if service.status.health is not Health.HEALTHY:
                if not patience.left:
                    raise await self._timed_out(f"waiting for health; {_summary(service)}")
                self._show(service)
                service = await self._next(service, patience)
            elif replicas is not None and await self._still_stopping(replicas, patience):
                service = await self._read(Service, self._name)
            else:
                say(f"{self._label}: {_summary(service)}")
                return

    async def until_stopped(self, deleted: Service) -> None:
        """Until each task of the deleted service has ended, or is lost."""
        stop = deleted.spec.task.stop
        limit = deleted.spec.update.deadline + stop.delay + stop.grace
        patience = self._patience.or_else(limit.total_seconds())
        while await self._still_stopping(0, patience):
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

    async def _still_stopping(self, keep: int, patience: Patience) -> bool:
        """Whether tasks beyond the first `keep` slots are live. If so, it waits for news of one."""
        live = partial(
            self._client.list, Task, namespace=self._namespace, service=self._name, live=True
        )
        tasks = [
            task
            for task in await patience.ask(live)
            if task.metadata.owner_uid == self._uid and not 0 < (task.spec.slot or 0) <= keep
        ]
        if not tasks:
            return False
        remaining = counted(len(tasks), "task")
        if not patience.left:
            raise await self._timed_out(f"with {remaining} still to stop")
        self._print(f"waiting for {remaining} to stop")
        with suppress(NotFound):
            await patience.ask(lambda: self._client.changed(tasks[-1], wait=patience.hold))
        return True

    async def _timed_out(self, doing: str) -> _No:
        lines = [f"{self._label}: timed out {doing}"]
        with suppress(ClientError):
            request = partial(self._client.status, namespace=self._namespace)
            report = await self._patience.at_most(0).ask(request)
            absent = (each.name for each in report.controllers if not each.has_leader)
            lines += (f"The {name} controller has no leader." for name in absent)
        return _No("\n".join(lines))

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
            await asyncio.sleep(_LINE_SECONDS)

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
        raise _No(f"{self._label}: the service was deleted meanwhile")

    def _show(self, service: Service) -> None:
        current = service.status.observed_generation == service.metadata.generation
        if current or service.status.health is Health.UNKNOWN:
            self._print(_summary(service))

    def _print(self, line: str) -> None:
        if line != self._line and time.monotonic() >= self._quiet_until:
            self._line, self._quiet_until = line, time.monotonic() + _LINE_SECONDS
            say(f"{self._label}: {line}")


def _summary(service: Service) -> str:
    status = service.status
    text = f"{status.health}, {status.ready}/{status.desired} ready"
    if status.health is not Health.HEALTHY:
        text += f", {status.up_to_date} up to date"
    return f"{text}: {status.reason}" if status.reason else text
