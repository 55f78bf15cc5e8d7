"""The HTTP API as typed, async calls."""

import builtins
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from covey.client.calls.apply import ApplyCalls
from covey.client.calls.cluster import ClusterCalls
from covey.client.calls.jobs import JobCalls
from covey.client.calls.regions import RegionCalls
from covey.client.calls.rollouts import RolloutCalls
from covey.client.calls.secrets import SecretCalls
from covey.client.calls.tasks import TaskCalls
from covey.client.calls.watch import WatchCalls
from covey.client.errors import ClientError
from covey.client.paths import path_of, plural
from covey.client.transport import Transport
from covey.schemas import Job, Run, Service, Task, TaskTemplate
from covey.schemas.api.backup import Backup, BadBackup, verified
from covey.schemas.api.core import (
    MAX_WAIT_SECONDS,
    Collected,
    Explanation,
    JobExplanation,
    ObjectList,
    RegionStatus,
    RunExplanation,
)
from covey.schemas.api.endpoints import Endpoints
from covey.schemas.api.findings import LastLines
from covey.schemas.objects.kinds import S
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

T = TypeVar("T")


class Client(
    ApplyCalls,
    SecretCalls,
    TaskCalls,
    ClusterCalls,
    RegionCalls,
    RolloutCalls,
    JobCalls,
    WatchCalls,
):
    """Use it with `async with`, or `close` it. Only `events`, `watch` and `wait` try again."""

    def __init__(
        self, url: str, token: str, ca_file: str | Path | None = None, *, timeout: float = 20
    ) -> None:
        """For https it trusts `ca_file`, else COVEY_CA_FILE, else the system's authorities."""
        self._transport = Transport(url, token, timeout, ca_file)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def scale(
        self, service: str, replicas: int, *, namespace: str = DEFAULT_NAMESPACE
    ) -> Service:
        path = f"{path_of(Service, namespace, service)}/scale"
        return await self._transport.request(Service, "PUT", path, body={"replicas": replicas})

    async def delete(
        self,
        kind: type[S],
        name: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        only_region: str | None = None,
    ) -> S:
        """Delete anything but a task, run or deployment, and return it as it was. Tasks end later.

        A multi-region service goes from every region, each as it hears, or from `only_region`.
        A stack takes its members with it.
        """
        path, query = path_of(kind, namespace, name), {"onlyRegion": only_region}
        return await self._transport.request(kind, "DELETE", path, query=query)

    async def get(self, kind: type[S], name: str, *, namespace: str = DEFAULT_NAMESPACE) -> S:
        return await self._transport.request(kind, "GET", path_of(kind, namespace, name))

    async def template_of(self, task: Task) -> TaskTemplate:
        """What the task is made from, which may be older than its service's spec."""
        path = path_of(Task, task.metadata.namespace or DEFAULT_NAMESPACE, task.metadata.name)
        return await self._transport.request(TaskTemplate, "GET", f"{path}/template")

    async def changed(self, obj: S, *, wait: float = 30) -> S:
        """The object as soon as it differs from `obj`, or as it is after `wait` seconds.

        Raises `NotFound` once it is deleted. It may return a newer object of the same name, which
        has another `metadata.uid`.
        """
        kind, metadata = type(obj), obj.metadata
        path = path_of(kind, metadata.namespace or DEFAULT_NAMESPACE, metadata.name)
        query = {"after": metadata.revision, "wait": wait}
        return await self._transport.request(kind, "GET", path, query=query, held=wait)

    async def list(
        self,
        kind: type[S],
        *,
        namespace: str | None = None,
        service: str | None = None,
        job: str | None = None,
        run: str | None = None,
        selector: str | None = None,
        node: str | None = None,
        live: bool | None = None,
        finished: bool | None = None,
        surge: bool | None = None,
        gave_up: bool | None = None,
    ) -> builtins.list[S]:
        """All that match, as of one moment; by default in every namespace.

        `selector` is over labels, as in `team=shop,tier!=db`. `job` and `finished` apply to
        runs and tasks. `run`, `node` and the rest apply to tasks; `live` ones are neither finished
        nor lost.
        """
        query = {"namespace": namespace, "service": service, "selector": selector}
        query |= {"job": job, "run": run, "node": node, "live": live, "finished": finished}
        query |= {"surge": surge, "gaveUp": gave_up}
        shape: type[ObjectList[S]] = cast("Any", ObjectList)[kind]
        answer = await self._transport.request(shape, "GET", f"/v1/{plural(kind)}", query=query)
        return answer.items

    async def endpoints(
        self,
        *,
        namespace: str | None = None,
        service: str | None = None,
        selector: str | None = None,
        tags: Sequence[str] = (),
    ) -> builtins.list[Endpoints]:
        """Where ready tasks can be reached, for the endpoints that have all of `tags`."""
        query = {"namespace": namespace, "service": service, "selector": selector, "tag": tags}
        answer = await self._transport.request(
            ObjectList[Endpoints], "GET", "/v1/endpoints", query=query
        )
        return answer.items

    async def status(
        self, service: str | None = None, *, namespace: str | None = None
    ) -> RegionStatus:
        """`service` may also name a job."""
        query = {"service": service, "namespace": namespace}
        return await self._transport.request(RegionStatus, "GET", "/v1/status", query=query)

    async def why(
        self, service: str, *, namespace: str = DEFAULT_NAMESPACE, output: bool = True
    ) -> Explanation:
        """Without `output`, no node is asked for a failed task's last lines."""
        return await self._why(Explanation, path_of(Service, namespace, service), output)

    async def why_job(
        self, job: str, *, namespace: str = DEFAULT_NAMESPACE, output: bool = True
    ) -> JobExplanation:
        return await self._why(JobExplanation, path_of(Job, namespace, job), output)

    async def why_run(
        self, run: str, *, namespace: str = DEFAULT_NAMESPACE, output: bool = True
    ) -> RunExplanation:
        return await self._why(RunExplanation, path_of(Run, namespace, run), output)

    async def _why(self, answer: type[T], path: str, output: bool) -> T:
        query = None if output else {"output": False}
        return await self._transport.request(answer, "GET", f"{path}/why", query=query)

    async def last_lines(self, task: str, *, namespace: str = DEFAULT_NAMESPACE) -> LastLines:
        """The end of the task's stdout and stderr, from its node."""
        path = f"{path_of(Task, namespace, task)}/last-lines"
        return await self._transport.request(LastLines, "GET", path)

    async def backup(self) -> Backup:
        """The region's whole state at one moment. As JSON, it is the file for `covey restore`."""
        answer = await self._transport.request(Backup, "GET", "/v1/backup", held=MAX_WAIT_SECONDS)
        try:
            return verified(answer)
        except BadBackup as error:
            raise ClientError(f"the backup that the API sent {error}") from None

    async def collect_garbage(self) -> Collected:
        """Delete all the history that can go, and wait until it has gone."""
        return await self._transport.request(Collected, "POST", "/v1/gc", held=MAX_WAIT_SECONDS)
