"""Following a multi-region rollout until it reaches a goal, or cannot."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

from covey.cli.config import client_file_regions
from covey.cli.multiregion import checks
from covey.cli.output.multiregion import changes, rollout_table
from covey.cli.output.text import indented, say, warn
from covey.cli.wait import loop
from covey.cli.wait.last_lines import output_of
from covey.cli.wait.loop import Failed, Pending, Progress, Result, Succeeded, WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import Client, ClientError, NotFound, Unavailable
from covey.schemas import DeploymentState, Health, Service, ServiceSpec
from covey.schemas.api.regions import RegionalRollout, Verdict
from covey.schemas.objects.deployment import RolloutId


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
        """`spec` is the one being rolled out, if known. A `detached` one does not wait.

        `followed` is for a caller whose rollout may have been superseded before it was first read.
        """
        self.rollout = rollout
        """As it was last read."""
        self._target = target
        """It moves to whichever region answers, so that suggested commands name that one."""
        self._id, self._spec, self._detached = followed or rollout.id, spec, detached
        self._stored_spec: ServiceSpec | None = None
        self._clients = AsyncExitStack()
        self._progress = Progress(target.label)
        self._shown: RegionalRollout | None = None

    async def until_deployed(self) -> None:
        """Raises `WaitFailed` unless it succeeds or awaits promotion."""
        rules = self._spec and self._spec.multiregion
        await self.until(partial(checks.deployed, rules.on_failure if rules else None))

    async def until(self, goal: checks.Goal) -> None:
        label, deadline = self._target.label, self._target.deadline
        async with self._clients:
            try:
                _, result = await loop.poll(
                    self._read, partial(self._check, goal), deadline, self._show
                )
            except NotFound:
                raise WaitFailed(f"{label}: it is no longer a multi-region service") from None
            successful = self.rollout.verdict is Verdict.SUCCESSFUL
            if isinstance(result, Succeeded) and successful and not self._detached:
                with suppress(ClientError, TimeoutError):
                    await self._catch_up()
            if own := self.rollout.id == self._id:
                say(indented(rollout_table(self.rollout, self._target.command)))
            if isinstance(result, Pending):
                why = ", as nothing has changed for too long" if deadline.left else ""
                result = Failed(
                    f"timed out{why}. To keep waiting, run {self._target.command('status')}."
                )
            if isinstance(result, Failed) and own:
                result = Failed(result.text + await self._failed_tasks_output())
        await self._target.finish(result)

    def _check(self, goal: checks.Goal, rollout: RegionalRollout) -> Result:
        spec = self._spec or self._stored_spec
        result = checks.check_rollout(goal, self._id, spec, rollout, self._target.command)
        if self._detached and isinstance(result, Pending):
            return Succeeded("the rollout is under way")
        return result

    async def _show(self, rollout: RegionalRollout, _: Pending) -> None:
        if self._progress.is_live:
            self._progress.show(rollout_table(rollout, self._target.command))
            return
        for line in changes(self._shown, rollout, self._target.command):
            say(f"{self._target.label}: {line}")
        self._shown = rollout

    async def _read(self, last: RegionalRollout | None, hold: float) -> RegionalRollout:
        if last:
            try:
                self.rollout = await self._ask(self._target.client, last.revision, hold)
            except Unavailable as error:
                if not (found := await self._fail_over(last)):
                    raise
                warn(f"{self._target.label}: {error}; asking {found.region} instead")
                self.rollout = found
        if not self._spec and not (last and checks.marker(last) == checks.marker(self.rollout)):
            # It is the old spec until the region's turn, but the best guide to the deadline.
            with suppress(ClientError):
                self._stored_spec = (await loop.ask_once(self._target.read_service)).spec
        return self.rollout

    async def _fail_over(self, last: RegionalRollout) -> RegionalRollout | None:
        """Turn to the API of another region in the client file, if one knows this rollout."""
        apis = client_file_regions()
        for row in sorted(last.regions, key=lambda row: not row.reachable):
            if row.name == last.region or row.name not in apis:
                continue
            with suppress(ClientError):
                async with Client(*apis[row.name]) as client:
                    found = await self._ask(client, None, 0)
                if found.id.order >= last.id.order:
                    client = await self._clients.enter_async_context(Client(*apis[row.name]))
                    self._target = replace(self._target, client=client, region=row.name)
                    return found
        return None

    async def _ask(self, client: Client, after: int | None, hold: float) -> RegionalRollout:
        name, namespace = self._target.name, self._target.namespace
        ask = partial(client.regional_rollout, name, namespace=namespace, after=after, wait=hold)
        return await loop.ask_once(ask, hold)

    async def _catch_up(self) -> None:
        """The other regions and the status follow a moment later; the next command should agree."""
        target = self._target
        briefly = target.deadline.at_most(loop.CATCH_UP_SECONDS)

        async def read(last: RegionalRollout, hold: float) -> RegionalRollout:
            now = await self._ask(target.client, last.revision, hold)
            if now.id == self._id:
                self.rollout = now
            return now

        def caught_up(rollout: RegionalRollout) -> bool:
            return rollout.id != self._id or not checks.has_stragglers(rollout)

        def healthy(service: Service) -> bool:
            return service.status.health is Health.HEALTHY

        async with asyncio.timeout(briefly.left):
            rollout = await loop.linger(self.rollout, read, caught_up, briefly)
            own = (row.state for row in rollout.regions if row.name == rollout.region)
            if rollout.id == self._id and DeploymentState.SUCCESSFUL in own:
                await loop.linger(
                    await target.read_service(), target.read_service, healthy, briefly
                )

    async def _failed_tasks_output(self) -> str:
        """The last lines of each task that failed it, which only the task's own region can read."""
        namespace = self._target.namespace

        async def fetch(region: str, task: str) -> str:
            if region == self.rollout.region:
                output = await output_of(self._target.client, namespace, task)
            elif api := client_file_regions().get(region):
                async with Client(*api) as client:
                    output = await output_of(client, namespace, task)
            else:
                command = f"`covey logs {task} -n {namespace}`"
                output = f"\nThat region is not in the client file. Run {command} against its API."
            return output and f"\nThe task that failed in {region}:{output}"

        tasks = ((row.name, row.report.failed_task) for row in self.rollout.regions if row.report)
        return "".join(await asyncio.gather(*(fetch(name, task) for name, task in tasks if task)))
