"""Waiting until a service is healthy or has stopped, when there is no deployment to follow."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from covey.cli.output.deployments import has_converged, status_is_current, stays_degraded, summary
from covey.cli.output.text import counted, warn
from covey.cli.wait.loop import Failed, Pending, Progress, Read, Result, Succeeded, poll
from covey.cli.wait.target import WaitTarget
from covey.client import NotFound
from covey.schemas import Health, Service, Task


class Replicas(NamedTuple):
    service: Service
    surplus: Sequence[Task] = ()
    """Its unfinished tasks outside the slots that it should have."""

    @property
    def stopping(self) -> list[Task]:
        """Lost tasks are waited for only under `fence`, where their end is sure to be known."""
        fenced = self.service.spec.disconnect.policy == "fence"
        return [task for task in self.surplus if fenced or not task.status.lost]


def check_settled(replicas: int | None, state: Replicas) -> Result:
    """It succeeds once the service is healthy with that many replicas, and any others ended."""
    service, status = state.service, state.service.status
    limit = service.spec.update.deadline.total_seconds()
    if service.spec.replicas != replicas:
        now = counted(service.spec.replicas or 0, "replica")
        return Failed(f"superseded: another command has scaled it to {now}")
    if has_converged(service):
        if isinstance(stopped := check_stopped(state), Pending):
            return replace(stopped, limit=limit)
        return Failed(summary(service)) if stays_degraded(service) else Succeeded(summary(service))
    short = status.health in (Health.DEGRADED, Health.DOWN)
    if short and status_is_current(service) and (gave_up := status.gave_up):
        slot = gave_up.slot
        place = f"slot {slot}" if isinstance(slot, int) else f"its slot on {slot}"
        return Failed(
            f"cannot become healthy, because {place} has given up. "
            f"Task {gave_up.task} on {gave_up.node}: {gave_up.reason}",
            task=gave_up.task,
            advice="To retry it, apply the manifest again.",
        )
    return Pending(
        summary(service) if status_is_current(service) else "",
        (status.ready, status.desired),
        doing=f"waiting for health; {summary(service)}",
        limit=limit,
    )


def check_stopped(state: Replicas) -> Result:
    """It succeeds once each surplus task has ended or, unless it is fenced, is lost."""
    if not state.stopping:
        return Succeeded()
    spec, tasks = state.service.spec, counted(len(state.stopping), "task")
    limit = spec.update.deadline + spec.task.stop.delay + spec.task.stop.grace
    if spec.disconnect.policy == "fence":
        limit += spec.disconnect.after or timedelta()
    return Pending(
        f"waiting for {tasks} to stop",
        doing=f"with {tasks} still to stop",
        limit=limit.total_seconds(),
    )


async def until_settled(target: WaitTarget, replicas: int | None) -> None:
    async def read(last: Replicas | None, hold: float) -> Replicas:
        if last and not last.stopping:
            service = await target.changed(last.service, hold)
        else:
            await _next_stop(target, last, hold)
            service = await target.service()
        if replicas is None or service.spec.replicas != replicas or not has_converged(service):
            return Replicas(service)
        return Replicas(service, await _surplus(target, replicas))

    await _run(target, read, partial(check_settled, replicas))


async def until_stopped(target: WaitTarget, deleted: Service) -> None:
    async def read(last: Replicas | None, hold: float) -> Replicas:
        await _next_stop(target, last, hold)
        return Replicas(deleted, await _surplus(target, 0))

    await _run(target, read, check_stopped)


async def _run(
    target: WaitTarget, read: Read[Replicas], check: Callable[[Replicas], Result]
) -> None:
    state, result = await poll(read, check, target.deadline, Progress(target.label).show_pending)
    if state.surplus and not state.stopping:
        warn_of_lost(target, state.surplus)
    await target.finish(result)


def warn_of_lost(target: WaitTarget, tasks: Sequence[Task]) -> None:
    nodes = ", ".join(sorted({task.node or "" for task in tasks}))
    warn(
        f"{target.label}: {counted(len(tasks), 'lost task')} may keep running "
        f"until contact with {nodes} is restored"
    )


async def _next_stop(target: WaitTarget, last: Replicas | None, hold: float) -> None:
    if last:
        with suppress(NotFound):
            await target.client.changed(last.stopping[-1], wait=hold)


async def _surplus(target: WaitTarget, slots: int) -> list[Task]:
    tasks = await target.client.list(
        Task, namespace=target.namespace, service=target.name, finished=False
    )
    return surplus_of([task for task in tasks if task.metadata.owner_uid == target.uid], slots)


def surplus_of(own: Sequence[Task], slots: int) -> list[Task]:
    return [task for task in own if not 0 < (task.spec.slot or 0) <= slots]
