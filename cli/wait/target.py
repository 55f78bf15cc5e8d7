"""The one service that a wait is about. A later service of the same name is not it."""

import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from covey.cli.output.text import service_label
from covey.cli.wait.loop import Deadline, WaitFailed, missing_leaders
from covey.client import Client, NotFound
from covey.schemas import Service
from covey.schemas.objects.kinds import S
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE


@dataclass(frozen=True)
class WaitTarget:
    client: Client
    namespace: str
    name: str
    uid: str
    deadline: Deadline
    region: str | None = None
    """The `--region` that was given, to repeat in the commands that are suggested."""
    place: str | None = None
    """Its region, where the same service is waited for in several."""

    @property
    def label(self) -> str:
        label = service_label(self.namespace, self.name)
        return f"{label} in {self.place}" if self.place else label

    def command(self, verb: str, *arguments: str) -> str:
        """The `covey rollout` command for this service, ready to paste."""
        words = ["covey", "rollout", verb, self.name, *arguments]
        words += ["-n", self.namespace] if self.namespace != DEFAULT_NAMESPACE else []
        words += ["--region", self.region] if self.region else []
        return f"`{shlex.join(words)}`"

    async def service(self) -> Service:
        return await self.read(Service, self.name)

    async def read(self, kind: type[S], name: str) -> S:
        request = partial(self.client.get, kind, name, namespace=self.namespace)
        return await self._still_there(request, self.deadline)

    async def next(self, obj: S, deadline: Deadline) -> S:
        return await self._still_there(
            lambda: self.client.changed(obj, wait=deadline.hold), deadline
        )

    async def timed_out(self, doing: str) -> WaitFailed:
        leaderless = await missing_leaders(self.client, self.namespace)
        return WaitFailed("\n".join([f"{self.label}: timed out {doing}", *leaderless]))

    async def _still_there(self, request: Callable[[], Awaitable[S]], deadline: Deadline) -> S:
        with suppress(NotFound):
            obj = await deadline.ask(request)
            if self.uid in (obj.metadata.uid, obj.metadata.owner_uid):
                return obj
        raise WaitFailed(f"{self.label}: the service was deleted meanwhile")
