"""Following a deployment to its outcome, and through the rollback that may come after it."""

import math
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from covey.cli.output import deployments as words
from covey.cli.output.text import say, warn
from covey.cli.wait import loop
from covey.cli.wait.last_lines import failure_details
from covey.cli.wait.loop import Failed, Pending, Progress, Result, Succeeded, WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import ClientError, Unavailable
from covey.schemas import Deployment, DeploymentState, Health, Service

_STALL_SECONDS = 2
"""Progress that stands still this long is shown with what it waits for."""


class Deploying(NamedTuple):
    deployment: Deployment
    service: Service


def check_deployed(command: words.Command, state: Deploying, blocker: str = "") -> Result:
    """It succeeds with the deployment, or when the canaries await promotion.

    `blocker` is what `covey why` says that a slot is waiting for.
    """
    deployment, service = state
    spec, status = deployment.spec, service.status
    if deployment.status.state.given_up:
        return Failed(words.failure(deployment))
    if deployment.status.state is DeploymentState.SUCCESSFUL:
        return Succeeded(f"{words.success(deployment)}; {words.summary(service)}")
    if awaits_promotion(deployment, service):
        paused = f" It is paused until {command('resume')}." if spec.paused else ""
        return Succeeded(
            f"the canaries of version {spec.version} are healthy. "
            f"{words.promote_or_abort(command)}{paused}"
        )
    if (other := deployment.status.awaiting_promotion_of) and not spec.aborted:
        return Succeeded(f"version {spec.version} starts once you promote the canaries of {other}")
    if deployment.held and not spec.paused:
        # The deadline has not begun. The hook has its own timeout, as dependencies have theirs.
        text = deployment.status.reason
        return Pending(text, doing=f"before version {spec.version} could start. {text}".strip())
    if spec.paused:
        done = f"{status.up_to_date}/{status.desired} up to date"
        text = f"paused with {done}; continue with {command('resume')}"
    else:
        text = words.progress(deployment, service, blocker)
    current = _is_current(deployment, service) and words.status_is_current(service)
    # The watcher enforces the deadline, which a pause stops. This limit is for a missing watcher.
    policy = service.spec.update
    waits = (policy.deadline, policy.min_healthy, policy.first_min_healthy, policy.delay)
    limit = sum(wait.total_seconds() for wait in waits if wait) + loop.WATCHER_SECONDS
    return Pending(
        text if current or spec.paused else "",
        (deployment.status.progress, status.desired),
        doing=f"deploying version {spec.version}; {text}",
        limit=math.inf if spec.paused and not spec.aborted else limit,
        marker=deployment,
    )


def awaits_promotion(deployment: Deployment, service: Service) -> bool:
    """The status alone can lag behind a promotion, an abort or a newer apply."""
    return (
        deployment.status.awaiting_promotion
        and not (deployment.spec.promoted or deployment.spec.aborted)
        and _is_current(deployment, service)
    )


def _is_current(deployment: Deployment, service: Service) -> bool:
    return service.rollout.deployment == deployment.metadata.name


class DeploymentWait:
    def __init__(self, target: WaitTarget, *, detached: bool = False) -> None:
        """A `detached` one reports the present state, and does not wait."""
        self._target = target
        self._detached = detached
        self._check = partial(check_deployed, target.command)
        self._progress = Progress(target.label)
        self._text: str = ""
        self._text_since = time.monotonic()
        self.seen: dict[str, Deployment] = {}
        """Each deployment that was followed, by name, as it was last read."""

    async def until_deployed(self, name: str) -> None:
        """Raises `WaitFailed` unless it succeeds or awaits promotion, even after a rollback."""
        state = await self._follow(name)
        if state.deployment.status.rolled_back_by:
            raise WaitFailed(await self._outcome(await self._last_rollback(state)))
        say(await self._outcome(state))

    async def until_aborted(self, name: str) -> None:
        """Raises `WaitFailed` if there is a good version to return to, and the service does not."""
        state = await self._follow(name)
        spec, status = state.deployment.spec, state.deployment.status
        if status.rolled_back_by:
            rollback = await self._follow(status.rolled_back_by)
            say(await self._outcome(await self._last_rollback(rollback)))
        elif status.state is DeploymentState.CANCELLED and (spec.rollback_to or not spec.last_good):
            why = "it was itself a rollback" if spec.rollback_to else "no version has succeeded"
            say(f"{self._target.label}: aborted. Nothing is rolled back, because {why}.")
        else:
            raise WaitFailed(await self._outcome(state))

    async def _last_rollback(self, state: Deploying) -> Deploying:
        """A rollback that takes new secrets can fail, and be rolled back in turn."""
        while name := state.deployment.status.rolled_back_by:
            warn(await self._failure(state.deployment))
            state = await self._follow(name)
        return state

    async def _follow(self, name: str) -> Deploying:
        """Until it ends, awaits promotion or times out."""
        self._text, self._text_since = "", time.monotonic()
        deadline, read = self._target.deadline, partial(self._read, name)
        if self._detached:
            return await deadline.ask(partial(read, None, 0))
        state, _ = await loop.poll(read, self._check, deadline, self._show)
        return state

    async def _read(self, name: str, last: Deploying | None, hold: float) -> Deploying:
        """The long poll is on the deployment, so it is short while the service's counts move."""
        target = self._target
        if last is None:
            deployment = await target.get(Deployment, name)
        else:
            still = self._stalled or last.deployment.held
            hold = hold if still else min(hold, loop.LINE_SECONDS)
            deployment = await target.changed(last.deployment, hold)
        self.seen[name] = deployment
        try:
            return Deploying(deployment, await target.service())
        except Unavailable:
            if last and deployment.status.state.finished:  # An outage cannot change that outcome.
                return Deploying(deployment, last.service)
            raise

    @property
    def _stalled(self) -> bool:
        return time.monotonic() > self._text_since + _STALL_SECONDS

    async def _show(self, state: Deploying, pending: Pending) -> None:
        if pending.text != self._text:
            self._text, self._text_since = pending.text, time.monotonic()
        elif pending.text and self._stalled and not state.deployment.held:
            pending = await self._with_blocker(state, pending)
        await self._progress.show_pending(state, pending)

    async def _with_blocker(self, state: Deploying, pending: Pending) -> Pending:
        """A status that is not degraded leaves out such things as a slow pull, so ask for them."""
        target = self._target
        if state.service.status.health in (Health.HEALTHY, Health.PROGRESSING):
            why = partial(target.client.why, target.name, namespace=target.namespace, output=False)
            with suppress(ClientError):
                findings = (await loop.ask_once(why)).findings
                blocker = next((each.text for each in findings if each.slot is not None), "")
                if isinstance(explained := self._check(state, blocker), Pending):
                    return explained
        return pending

    async def _outcome(self, state: Deploying) -> str:
        """What to say of a deployment that is followed no further, or `WaitFailed`."""
        target, deployment = self._target, state.deployment
        if deployment.status.state.given_up:
            raise WaitFailed(await self._failure(deployment))
        if deployment.status.state is DeploymentState.SUCCESSFUL and not self._detached:
            with suppress(Unavailable):  # The deployment has succeeded all the same.
                state = Deploying(deployment, await self._caught_up(state))
        if not isinstance(result := self._check(state), Pending):
            return f"{target.label}: {result.text}"
        pending = await self._with_blocker(state, result)
        if not self._detached:
            await target.finish(pending)
        return f"{target.label}: {pending.doing}"

    async def _failure(self, deployment: Deployment) -> str:
        target = self._target
        details = await failure_details(target.client, target.namespace, deployment)
        return f"{target.label}: {words.failure(deployment)}{details}"

    async def _caught_up(self, state: Deploying) -> Service:
        """The status follows a success a moment later, and the next `covey status` should agree."""

        def done(service: Service) -> bool:
            return words.has_converged(service) or not _is_current(state.deployment, service)

        briefly = self._target.deadline.at_most(loop.CATCH_UP_SECONDS)
        return await loop.linger(state.service, self._target.changed, done, briefly)
