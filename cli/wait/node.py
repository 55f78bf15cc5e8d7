"""Waiting until a node that is drained or deleted has no tasks left."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from covey.cli.output.text import counted, say, service_label, some_of
from covey.cli.wait.loop import LINE_SECONDS, Deadline, Progress, WaitFailed, missing_leaders
from covey.client import Client, NotFound
from covey.schemas import Availability, Node, NodeState, Service, Task
from covey.schemas.objects.volume import Volume

_MOST_EXPLAINED = 5


async def say_pinned_tasks(client: Client, node: str) -> None:
    """For before a drain: the tasks that it will stop, and that nothing can replace."""
    tasks = await client.list(Task, node=node, finished=False)
    if pinned := [task for task in tasks if _is_pinned(task) and task.wanted and not task.staged]:
        say(
            f"{node}: these tasks have their volumes here, so they will stop and cannot move. "
            f"Their slots start again after `covey node uncordon {node}`."
        )
    for task in pinned:
        say(f"  {service_label(task.metadata.namespace, task.metadata.name)}")


class NodeWait:
    def __init__(self, client: Client, node: Node, deadline: Deadline) -> None:
        self._client = client
        self._name, self._uid = node.metadata.name, node.metadata.uid
        self._deadline = deadline
        self._progress = Progress(self._name)

    async def until_drained(self) -> None:
        """Until every task on it has been seen to end. Being told to stop is not enough."""
        while True:
            tasks = await self._unfinished()
            node = await self._still_draining()
            if not tasks:
                say(f"{self._name}: drained. It takes no tasks until `covey node uncordon`.")
                await self._name_its_volumes()
                return
            left = counted(len(tasks), "task")
            if node.status.state is NodeState.DOWN:
                raise WaitFailed(
                    f"{self._name}: the node is down, so the end of {left} cannot be confirmed. "
                    "It stays draining; `covey delete node` gives them up."
                )
            await self._wait_for_news(tasks, f"{left} left", await self._obstacles(tasks))

    async def until_given_up(self) -> None:
        """Until every task of the deleted node is finished."""
        tasks = await self._unfinished()
        own = {task.metadata.uid for task in tasks}  # Another node may take the name meanwhile.
        while tasks:
            waiting = f"{counted(len(tasks), 'task')} left; a fenced one waits out its lease"
            await self._wait_for_news(tasks, waiting, [])
            tasks = [task for task in await self._unfinished() if task.metadata.uid in own]
        say(f"{self._name}: no tasks are left")

    async def _name_its_volumes(self) -> None:
        volumes = await self._deadline.ask(partial(self._client.list, Volume))
        if names := [volume.metadata.name for volume in volumes if volume.spec.node == self._name]:
            say(f"Its volumes stay there, and their slots wait for it: {some_of(names)}")

    async def _unfinished(self) -> list[Task]:
        request = partial(self._client.list, Task, node=self._name, finished=False)
        return await self._deadline.ask(request)

    async def _still_draining(self) -> Node:
        with suppress(NotFound):
            node = await self._deadline.ask(partial(self._client.get, Node, self._name))
            if node.metadata.uid == self._uid:
                if (now := node.spec.availability) is not Availability.DRAINING:
                    raise WaitFailed(f"{self._name}: the drain was called off; the node is {now}")
                return node
        raise WaitFailed(f"{self._name}: the node was deleted meanwhile")

    async def _obstacles(self, tasks: Sequence[Task]) -> list[str]:
        """What each of the first few tasks waits for, those with a replacement first."""
        request = partial(self._client.list, Task, surge=True, finished=False)
        surges = {(t.service_key, t.slot): t for t in await self._deadline.ask(request) if t.wanted}
        pairs = [(task, surges.get((task.service_key, task.slot))) for task in tasks]
        pairs.sort(key=lambda pair: (pair[1] is None, pair[0].wanted))
        return [
            await self._paced(task) or _obstacle(task, surge)
            for task, surge in pairs[:_MOST_EXPLAINED]
        ]

    async def _paced(self, task: Task) -> str | None:
        """For a task that cannot move, and so stops only while its service can spare it."""
        if not (task.wanted and task.spec.slot and _is_pinned(task)) or task.staged:
            return None
        namespace, name = task.metadata.namespace or "", task.spec.service
        try:
            request = partial(self._client.get, Service, name, namespace=namespace)
            parallelism = (await self._deadline.ask(request)).spec.update.parallelism
        except NotFound:
            return None
        return (
            f"{service_label(namespace, task.metadata.name)} waits for its turn: "
            f"update.parallelism lets {counted(parallelism, 'task')} of {name} be stopped at a "
            "time. It stops once another is ready again, or at the drain's deadline"
        )

    async def _wait_for_news(self, tasks: Sequence[Task], left: str, reasons: list[str]) -> None:
        reasons = reasons + await missing_leaders(self._client, tasks[0].metadata.namespace)
        text = "\n  ".join([left, *reasons])
        if not self._deadline.left:
            raise WaitFailed(f"{self._name}: timed out with {text}")
        self._progress.show(text)
        soonest = min(tasks, key=lambda task: task.wanted)
        with suppress(NotFound):
            await self._deadline.ask(
                lambda: self._client.changed(soonest, wait=self._deadline.hold)
            )
        await asyncio.sleep(min(self._deadline.left, LINE_SECONDS))


def _is_pinned(task: Task) -> bool:
    return bool(task.placement and task.placement.volumes)


def _obstacle(task: Task, surge: Task | None) -> str:
    name = service_label(task.metadata.namespace, task.metadata.name)
    if not task.wanted:
        return f"{name} is stopping"
    if surge is None:
        return f"{name} {'stops last' if task.spec.node else 'waits for its turn'}"
    if surge.serving:
        return f"{name} waits for its replacement to stay ready on {surge.node}"
    restarts = surge.spec.restarts
    reason = surge.status.reason
    if not reason and restarts and restarts.last_failure:
        reason = f"the last one ended: {restarts.last_failure}"
    where = f" on {surge.node}" if surge.node else ""
    return f"{name} waits for its replacement{where}: {reason or 'it is starting'}"
