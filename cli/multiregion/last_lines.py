"""The last lines of the tasks that failed a rollout. Only a task's own region can read them."""

import asyncio

from covey.cli.config import client_file_regions
from covey.cli.wait.last_lines import output_of
from covey.cli.wait.target import WaitTarget
from covey.client import Client
from covey.schemas.api.regions import RegionalRollout


async def regional_evidence(target: WaitTarget, rollout: RegionalRollout) -> str:
    """Lines to follow the rollout's verdict."""

    async def fetch(region: str, task: str) -> str:
        if region == rollout.region:
            output = await output_of(target.client, target.namespace, task)
        elif api := client_file_regions().get(region):
            async with Client(*api) as client:
                output = await output_of(client, target.namespace, task)
        else:
            command = f"`covey logs {task} -n {target.namespace}`"
            output = f"\nThat region is not in the client file. Run {command} against its API."
        return output and f"\nThe task that failed in {region}:{output}"

    reports = ((row.name, row.report) for row in rollout.regions if row.report)
    fetches = (fetch(name, report.failed_task) for name, report in reports if report.failed_task)
    return "".join(await asyncio.gather(*fetches))
