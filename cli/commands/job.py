"""`covey job`."""

from datetime import UTC, datetime
from typing import Annotated

from cyclopts import App, Parameter

from covey.cli.config import connect
from covey.cli.kinds import object_label
from covey.cli.options import Namespace, Region
from covey.cli.output.schedules import next_firing
from covey.cli.output.text import counted, say
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE

job = App(name="job")

JobName = Annotated[str, Parameter(name="JOB", help="The job's name.")]


@job.command
async def pause(
    name: JobName, /, *, namespace: Namespace = DEFAULT_NAMESPACE, region: Region = None
) -> None:
    """Stop a job's schedule from firing. Its runs continue, and `covey run` still works."""
    async with connect(region) as client:
        paused = await client.pause_job(name, namespace=namespace)
    active = paused.status.active
    still = f", with {counted(active, 'run')} still under way" if active else ""
    say(f"{object_label('Job', namespace, name)}: paused{still}")


@job.command
async def resume(
    name: JobName, /, *, namespace: Namespace = DEFAULT_NAMESPACE, region: Region = None
) -> None:
    """Let a job's schedule fire again. It does not catch up on the pause."""
    async with connect(region) as client:
        schedule = (await client.resume_job(name, namespace=namespace)).spec.schedule
    upcoming = f"; {next_firing(schedule, datetime.now(UTC))}" if schedule else ""
    say(f"{object_label('Job', namespace, name)}: resumed{upcoming}")
