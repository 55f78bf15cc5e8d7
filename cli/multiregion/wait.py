"""Following a multi-region rollout until it reaches a goal, or cannot."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial

from covey.cli.multiregion import checks
from covey.cli.multiregion.checks import Ending, Goal
from covey.cli.multiregion.last_lines import regional_evidence
from covey.cli.multiregion.source import Source
from covey.cli.output.multiregion import changes, rollout_table
from covey.cli.output.text import indented, say
from covey.cli.wait.loop import Deadline, Progress, WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import ClientError, NotFound
from covey.schemas import DeploymentState, Health, Service, ServiceSpec
from covey.schemas.api.regions import RegionalRollout, Verdict
from covey.schemas.objects.deployment import RolloutId

_CATCH_UP_SECONDS = 5


class MultiregionWait:
    def __init__(
        self,
        target: WaitTarget,
        rollout: RegionalRollout,
        spec: ServiceSpec | None = None,
        *,
        followed: RolloutId | None = None,
        detached: bool = False,
    ) -> None:
        """`spec` is the one being rolled out, if known. A `detached` wait says how things stand.

        `followed` is for a caller whose rollout may have been superseded before it was first read.
        """
        self.rollout = rollout
        """As it was last read."""
        self._id, self._spec, self._detached = followed or rollout.id, spec, detached
        self._clients = AsyncExitStack()
        self._source = Source(target, self._clients)
        self._label, self._deadline = target.label, target.deadline
        self._progress = Progress(self._label)
        self._shown: RegionalRollout | None = None

    async def until_deployed(self) -> None:
        """Raises `WaitFailed` unless it succeeds or awaits promotion."""
        rules = self._spec and self._spec.multiregion
        await self.until(partial(checks.deployed, rules.on_failure if rules else None))

    async def until(self, goal: Goal) -> None:
        async with self._clients:
            try:
                ending = await self._follow(goal)
            except NotFound:
                raise WaitFailed(f"{self._label}: it is no longer a multi-region service") from None
            if ending.yes and self.rollout.verdict is Verdict.SUCCESSFUL and not self._detached:
                with suppress(ClientError, TimeoutError):
                    await self._catch_up()
        if self.rollout.id == self._id:
            say(indented(rollout_table(self.rollout, self._command)))
        if not ending.yes:
            own = self.rollout.id == self._id
            output = await regional_evidence(self._source.target, self.rollout) if own else ""
            raise WaitFailed(f"{self._label}: {ending.text}{output}")
        say(f"{self._label}: {ending.text}")

    def _command(self, verb: str, *words: str) -> str:
        return self._source.target.command(verb, *words)

    async def _follow(self, goal: Goal) -> Ending:
        spec = self._spec or await self._spec_here()
        deadline = self._deadline.or_else(checks.quiet_limit(self.rollout, spec))
        while True:
            before = self.rollout
            if ending := checks.superseded(self._id, before) or goal(before, self._command):
                return ending
            if self._detached:
                return Ending(True, "the rollout is under way")
            if not deadline.left:
                why = "" if not self._deadline.left else ", as nothing has changed for too long"
                return Ending(False, f"timed out{why}. Follow on with {self._command('status')}.")
            self._show()
            self.rollout = await self._source.next(before, deadline)
            if checks.has_moved(before, self.rollout):
                spec = self._spec or await self._spec_here() or spec
                deadline = self._deadline.or_else(checks.quiet_limit(self.rollout, spec))

    def _show(self) -> None:
        if self._progress.is_live:
            self._progress.show(rollout_table(self.rollout, self._command))
            return
        for line in changes(self._shown, self.rollout, self._command):
            say(f"{self._label}: {line}")
        self._shown = self.rollout

    async def _spec_here(self) -> ServiceSpec | None:
        """It is the old one until the region's turn, but the best guide to the deadline."""
        target = self._source.target
        with suppress(ClientError):
            request = partial(target.client.get, Service, target.name, namespace=target.namespace)
            return (await Deadline().at_most(0).ask(request)).spec
        return None

    async def _catch_up(self) -> None:
        """The other regions and the status follow a moment later; the next command should agree."""
        target, briefly = self._source.target, self._deadline.at_most(_CATCH_UP_SECONDS)
        client, name, namespace = target.client, target.name, target.namespace
        async with asyncio.timeout(briefly.left):
            while checks.stragglers(self.rollout):
                rollout = await client.regional_rollout(
                    name, namespace=namespace, after=self.rollout.revision, wait=briefly.hold
                )
                if rollout.id != self._id:
                    return
                self.rollout = rollout
            own = (row for row in self.rollout.regions if row.name == self.rollout.region)
            if any(row.state is DeploymentState.SUCCESSFUL for row in own):
                service = await client.get(Service, name, namespace=namespace)
                while service.status.health is not Health.HEALTHY:
                    service = await client.changed(service, wait=briefly.hold)
