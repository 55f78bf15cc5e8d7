"""The calls that start, cancel and retry runs, and that pause a job's schedule."""

from collections.abc import Mapping, Sequence

from covey.client.paths import path_of
from covey.client.transport import Calls
from covey.schemas import Job, Run, Service
from covey.schemas.api.jobs import RunRequest
from covey.schemas.base import to_data
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.run import Interactive


class JobCalls(Calls):
    async def run(
        self,
        kind: type[Job | Service],
        name: str,
        command: Sequence[str] = (),
        *,
        namespace: str = DEFAULT_NAMESPACE,
        env: Mapping[str, str] | None = None,
        image: str | None = None,
        interactive: Interactive | None = None,
    ) -> Run:
        """Start a job's run or, with a `command`, a one-off. `wait(Run, name)` gives its outcome.

        Each call starts another run. After `Unavailable`, one may have started all the same.
        """
        if isinstance(command, str):
            raise TypeError('give the command as a list of words, as in ["ls", "-l"]')
        request = RunRequest(
            command=tuple(command), env=dict(env or {}), image=image, interactive=interactive
        )
        path = f"{path_of(kind, namespace, name)}/runs"
        return await self._transport.request(Run, "POST", path, body=to_data(request))

    async def cancel_run(self, run: str, *, namespace: str = DEFAULT_NAMESPACE) -> Run:
        """Ask for the run's tasks to be stopped. It does not wait for them."""
        path = f"{path_of(Run, namespace, run)}/cancel"
        return await self._transport.request(Run, "POST", path)

    async def retry_run(self, run: str, *, namespace: str = DEFAULT_NAMESPACE) -> Run:
        """Start a new run of the slots that did not succeed, and return it."""
        path = f"{path_of(Run, namespace, run)}/retry"
        return await self._transport.request(Run, "POST", path)

    async def pause_job(self, job: str, *, namespace: str = DEFAULT_NAMESPACE) -> Job:
        """Stop the schedule from firing. Runs that have begun continue."""
        path = f"{path_of(Job, namespace, job)}/pause"
        return await self._transport.request(Job, "POST", path)

    async def resume_job(self, job: str, *, namespace: str = DEFAULT_NAMESPACE) -> Job:
        """Let the schedule fire again. It does not catch up on the pause."""
        path = f"{path_of(Job, namespace, job)}/resume"
        return await self._transport.request(Job, "POST", path)
