"""Waiting until the other regions have deleted a multi-region service too."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from covey.cli.config import Target, client_file_regions
from covey.cli.output.text import say
from covey.cli.output.volumes import say_volumes_left
from covey.cli.wait.loop import Pending, Wait, linger
from covey.cli.wait.service import until_stopped
from covey.cli.wait.target import WaitTarget
from covey.client import Client, ClientError, NotFound
from covey.schemas import Service, Task
from covey.schemas.api.regions import RegionalRollout

_ANSWER_SECONDS = 5
_DELETION_SECONDS = 15
"""How long to wait for another region to learn of the deletion."""


def waits_for_other_regions(
    target: WaitTarget, rollout: RegionalRollout, deleted: Service
) -> list[Wait]:
    """A wait for each other region that can be asked. It names those that cannot."""
    apis = client_file_regions()
    waits: list[Wait] = []
    for row in rollout.regions:
        if row.name == rollout.region:
            continue
        if not row.reachable:
            _say_unreachable(target, row.name)
        elif row.name in apis:
            waits.append(partial(_until_gone, target, deleted, row.name, apis[row.name]))
        else:
            say(
                f"{target.label}: {row.name} deletes it too. That is not waited for, "
                "as the region is not in the client file."
            )
    return waits


async def _until_gone(target: WaitTarget, deleted: Service, region: str, api: Target) -> None:
    try:
        async with Client(*api, timeout=_ANSWER_SECONDS) as client:
            await _until_stopped(replace(target, client=client, place=region), deleted)
    except ClientError:
        _say_unreachable(target, region)


async def _until_stopped(there: WaitTarget, deleted: Service) -> None:
    client, name, namespace = there.client, there.name, there.namespace
    with suppress(NotFound):  # The end that it waits for.
        briefly = there.deadline.at_most(_DELETION_SECONDS)
        await linger(await there.read_service(), there.read_service, lambda _: False, briefly)
        if not there.deadline.left:
            await there.finish(Pending(doing="before the service was deleted"))
        say(f"{there.label}: not deleted yet; that region has yet to receive the deletion")
        return
    tasks = await client.list(Task, namespace=namespace, service=name, finished=False)
    for uid in {task.metadata.owner_uid for task in tasks}:
        await until_stopped(replace(there, uid=uid), deleted)
    say(f"{there.label}: deleted")
    await say_volumes_left(client, deleted, there.place)


def _say_unreachable(target: WaitTarget, region: str) -> None:
    say(f"{target.label}: {region} cannot be reached, and will delete it when it returns")
