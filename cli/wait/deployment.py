"""Following a deployment to its verdict, and through the rollback that may come after it."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from covey.cli.output import deployments
from covey.cli.output.text import say, warn
from covey.cli.wait.last_lines import failure_details
from covey.cli.wait.loop import LINE_SECONDS, Deadline, Progress, WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import ClientError
from covey.schemas import Deployment, DeploymentState, Health, Service

_CATCH_UP_SECONDS = 5
_STALL_SECONDS = 2
"""Progress that stands still this long is shown with what it waits for."""
_WATCHER_SECONDS = 30
"""How late the deployment watcher may be with its verdict."""


class DeploymentWait:
    def __init__(self, target: WaitTarget, *, detached: bool = False) -> None:
        """A `detached` one only says how things stand."""
        self._target = target
        self._detached = detached
        self._progress = Progress(target.label)
        self.seen: dict[str, Deployment] = {}
        """Each deployment that was followed, by name, as it was last read."""

    async def until_deployed(self, name: str) -> None:
        """Raises `WaitFailed` unless it succeeds or awaits promotion, even after a rollback."""
        deployment = await self._follow(name)
        if deployment.status.rolled_back_by:
            raise WaitFailed(await self._verdict(await self._last_rollback(deployment)))
        say(await self._verdict(deployment))

    async def until_aborted(self, name: str) -> None:
        """Raises `WaitFailed` if there is a good version to return to, and the service does not."""
        deployment = await self._follow(name)
        spec, status = deployment.spec, deployment.status
        if status.rolled_back_by:
            rollback = await self._follow(status.rolled_back_by)
            say(await self._verdict(await self._last_rollback(rollback)))
        elif status.state is DeploymentState.CANCELLED and (spec.rollback_to or not spec.last_good):
            why = "it was itself a rollback" if spec.rollback_to else "no version has succeeded"
            say(f"{self._target.label}: aborted. Nothing is rolled back, because {why}.")
        else:
            raise WaitFailed(await self._verdict(deployment))

    async def _last_rollback(self, deployment: Deployment) -> Deployment:
        """A rollback that takes new secrets can fail, and be rolled back in turn."""
        while name := deployment.status.rolled_back_by:
            warn(await self._cause(deployment))
            deployment = await self._follow(name)
        return deployment

    async def _verdict(self, deployment: Deployment) -> str:
        """What to say of a deployment that is followed no further, or `WaitFailed`."""
        target, state = self._target, deployment.status.state
        if state.given_up:
            raise WaitFailed(await self._cause(deployment))
        service = await target.service()
        if state is DeploymentState.SUCCESSFUL:
            service = await self._caught_up(service, deployment)
            done = deployments.success(deployment)
            return f"{target.label}: {done}; {deployments.summary(service)}"
        version = deployment.spec.version
        if awaits_promotion(deployment, service):
            resume = f" It is paused until {target.command('resume')}."
            return (
                f"{target.label}: the canaries of version {version} are healthy. "
                f"Go on with {target.command('promote')}, or back with {target.command('abort')}."
                f"{resume if deployment.spec.paused else ''}"
            )
        doing = f"deploying version {version}; {await self._with_holdup(deployment, service)}"
        if self._detached:
            return f"{target.label}: {doing}"
        raise await target.timed_out(doing)

    async def _cause(self, deployment: Deployment) -> str:
        details = await failure_details(self._target, deployment)
        return f"{self._target.label}: {deployments.ending(deployment)}{details}"

    async def _caught_up(self, service: Service, deployment: Deployment) -> Service:
        """The status follows a moment later, and a `covey status` that comes next should agree."""
        briefly = self._target.deadline.at_most(0 if self._detached else _CATCH_UP_SECONDS)
        while (
            service.status.health is not Health.HEALTHY
            and not deployments.stays_degraded(service)
            and service.rollout.deployment == deployment.metadata.name
            and briefly.left
        ):
            service = await self._target.next(service, self._target.deadline)
        return service

    async def _follow(self, name: str) -> Deployment:
        """Until it ends or awaits promotion, or deadline runs out."""
        target = self._target
        service = await target.service()
        deployment = self.seen[name] = await target.read(Deployment, name)
        if self._detached or deployment.status.state.finished:
            return deployment
        reporting = asyncio.create_task(self._report(name, service))
        try:
            deadline = deadline_for(deployment, service, target.deadline)
            while not deployment.status.state.finished and deadline.left:
                if deployment.status.awaiting_promotion and awaits_promotion(
                    deployment, await target.service()
                ):
                    break
                previous = deployment
                deployment = self.seen[name] = await target.next(deployment, deadline)
                if deployment != previous:
                    deadline = deadline_for(deployment, service, target.deadline)
            return deployment
        finally:
            reporting.cancel()
            await asyncio.gather(reporting, return_exceptions=True)

    async def _report(self, name: str, service: Service) -> None:
        """Show progress until cancelled. Errors are left to the wait that it accompanies."""
        last, moved_at = "", time.monotonic()
        while True:
            deployment = self.seen[name]
            current = service.rollout.deployment == name and deployments.is_news(service)
            if current or deployment.spec.paused:
                steps = (deployment.status.progress, service.status.desired)
                text = self._standing(deployment, service)
                if text != last:
                    last, moved_at = text, time.monotonic()
                elif time.monotonic() > moved_at + _STALL_SECONDS:
                    text = await self._with_holdup(deployment, service)
                self._progress.show(text, steps)
            await asyncio.sleep(LINE_SECONDS)
            with suppress(ClientError):
                hold = self._target.deadline.hold
                service = await self._target.client.changed(service, wait=hold)

    async def _with_holdup(self, deployment: Deployment, service: Service) -> str:
        """A status that is not degraded leaves out such things as a slow pull."""
        target, holdup = self._target, ""
        if service.status.health in (Health.HEALTHY, Health.PROGRESSING):
            request = partial(
                target.client.why, target.name, namespace=target.namespace, output=False
            )
            with suppress(ClientError):
                findings = (await Deadline().at_most(0).ask(request)).findings
                holdup = next((each.text for each in findings if each.slot is not None), "")
        return self._standing(deployment, service, holdup)

    def _standing(self, deployment: Deployment, service: Service, holdup: str = "") -> str:
        if not deployment.spec.paused:
            return deployments.progress(deployment, service, holdup)
        done = f"{service.status.up_to_date}/{service.status.desired} up to date"
        return f"paused with {done}; go on with {self._target.command('resume')}"


def awaits_promotion(deployment: Deployment, service: Service) -> bool:
    """The status alone can be behind a promotion, an abort or a newer apply."""
    return (
        deployment.status.awaiting_promotion
        and not (deployment.spec.promoted or deployment.spec.aborted)
        and service.rollout.deployment == deployment.metadata.name
    )


def deadline_for(deployment: Deployment, service: Service, given: Deadline) -> Deadline:
    """The watcher enforces the deadline. This ends the wait when its verdict is overdue."""
    if deployment.spec.paused and not deployment.spec.aborted:
        return given  # No verdict is due, however long it takes.
    policy = service.spec.update
    return given.or_else((policy.deadline + policy.min_healthy).total_seconds() + _WATCHER_SECONDS)
