"""The one service or run that a wait is about. A later one of the same name is not it."""

import shlex
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from covey.cli.kinds import object_label
from covey.cli.output.text import say
from covey.cli.wait import loop
from covey.cli.wait.last_lines import output_of
from covey.cli.wait.loop import Deadline, Failed, Pending, Result, Succeeded, WaitFailed
from covey.client import Client, NotFound
from covey.schemas import Service
from covey.schemas.objects.kinds import Kind, S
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
    """The region to name in its label, where the same service is waited for in several."""
    kind: Kind = Service

    @property
    def label(self) -> str:
        label = object_label(self.kind.__name__, self.namespace, self.name)
        return f"{label} in {self.place}" if self.place else label

    def command(self, verb: str, *arguments: str) -> str:
        """The `covey rollout` command for this service, ready to paste."""
        return self.covey("rollout", verb, self.name, *arguments)

    def covey(self, *words: str, then: Sequence[str] = ()) -> str:
        """A command in its namespace and region, ready to paste. `then` follows the flags."""
        flags = ["-n", self.namespace] if self.namespace != DEFAULT_NAMESPACE else []
        flags += ["--region", self.region] if self.region else []
        return f"`{shlex.join(['covey', *words, *flags, *then])}`"

    async def service(self) -> Service:
        return await self.get(Service, self.name)

    async def get(self, kind: type[S], name: str) -> S:
        """The service, or an object that it owns. Raises `WaitFailed` once it is deleted."""
        return await self._unless_deleted(self.client.get(kind, name, namespace=self.namespace))

    async def changed(self, obj: S, hold: float) -> S:
        return await self._unless_deleted(self.client.changed(obj, wait=hold))

    async def read_service(self, last: Service | None = None, hold: float = 0) -> Service:
        """Whichever service has the name. Unlike `get`, it raises `NotFound` if there is none."""
        if last:
            return await self.client.changed(last, wait=hold)
        return await self.client.get(Service, self.name, namespace=self.namespace)

    async def finish(self, result: Result) -> None:
        """Print a success. Raise `WaitFailed` for a failure, or for a wait that timed out."""
        match result:
            case Succeeded(text):
                if text:
                    say(f"{self.label}: {text}")
            case Failed(text, task, advice):
                output = await output_of(self.client, self.namespace, task) if task else ""
                raise WaitFailed("\n".join(filter(None, [f"{self.label}: {text}{output}", advice])))
            case Pending(doing=doing):
                leaderless = await loop.missing_leaders(self.client, self.namespace)
                raise WaitFailed("\n".join([f"{self.label}: timed out {doing}", *leaderless]))

    async def _unless_deleted(self, request: Awaitable[S]) -> S:
        with suppress(NotFound):
            obj = await request
            if self.uid in (obj.metadata.uid, obj.metadata.owner_uid):
                return obj
        raise WaitFailed(f"{self.label}: the {self.kind.__name__.lower()} was deleted meanwhile")
