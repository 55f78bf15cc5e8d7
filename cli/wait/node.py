"""Waiting until a node that is drained or deleted has no tasks left."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from covey.cli.output.text import counted, local_time, say, service_label
from covey.cli.output.volumes import is_pinned
from covey.cli.wait import loop
from covey.cli.wait.loop import Deadline, Failed, Pending, Progress, Result, Succeeded, WaitFailed
from covey.client import Client, NotFound
from covey.schemas import Availability, Node, NodeState, Service, Task, Volume
from covey.schemas.errors import some_of

_MOST_EXPLAINED = 5


class Blocker(NamedTuple):
    """A task that is still on a draining node."""

    task: Task
    replacement: Task | None = None
    parallelism: int | None = None
    """Its service's, if it cannot move, and so stops only while the service can spare it."""


class NodeTasks(NamedTuple):
    tasks: Sequence[Task]
    """Those that have not finished. Being told to stop is not enough."""
    node: Node | None = None
    """None once it is deleted."""
    blockers: Sequence[Blocker] = ()


def check_drained(state: NodeTasks) -> Result:
    node, left = state.node, counted(len(state.tasks), "task")
    if node is None:
        return Failed("the node was deleted meanwhile")
    if node.spec.availability is not Availability.DRAINING:
        return Failed(f"the drain was called off; the node is {node.spec.availability}")
    if not state.tasks:
        return Succeeded("drained. It gets no tasks until you run `covey node uncordon`.")
    if node.status.state is NodeState.DOWN:
        return Failed(
            f"the node is down, so the end of {left} cannot be confirmed. "
            "It stays draining. If it is gone for good, run `covey delete node`."
        )
    return Pending(
        "\n  ".join([f"{left} left", *(_explain(each, node) for each in state.blockers)])
    )


def check_vacated(state: NodeTasks) -> Result:
    """For a deleted node."""
    if not state.tasks:
        return Succeeded("no tasks are left")
    return Pending(f"{counted(len(state.tasks), 'task')} left; a fenced one ends with its lease")


def _explain(blocker: Blocker, node: Node) -> str:
    task, replacement, parallelism = blocker
    name = service_label(task.metadata.namespace, task.metadata.name)
    if parallelism is not None:
        return (
            f"{name} waits for its turn: update.parallelism lets {counted(parallelism, 'task')} "
            f"of {task.spec.service} be stopped at a time. It stops once another is ready again, "
            "or at the drain's deadline"
        )
    if not task.wanted:
        return f"{name} is stopping"
    if task.spec.attempt:
        by = f", or until {local_time(node.spec.drain_by)}" if node.spec.drain_by else ""
        return f"{name} belongs to a run, so the drain waits until it ends{by}"
    if replacement is None:
        return f"{name} {'stops last' if task.spec.node else 'waits for its turn'}"
    if replacement.serving:
        return f"{name} waits for its replacement to stay ready on {replacement.node}"
    restarts, reason = replacement.spec.restarts, replacement.status.reason
    if not reason and restarts and restarts.last_failure:
        reason = f"the last attempt ended: {restarts.last_failure}"
    where = f" on {replacement.node}" if replacement.node else ""
    return f"{name} waits for its replacement{where}: {reason or 'it is starting'}"


class NodeWait:
    def __init__(self, client: Client, node: Node, deadline: Deadline) -> None:
        self._client = client
        self._name, self._uid = node.metadata.name, node.metadata.uid
        self._deadline = deadline
        self._progress = Progress(self._name)

    async def until_drained(self) -> None:
        async def read(last: NodeTasks | None, hold: float) -> NodeTasks:
            tasks = await self._next_tasks(last, hold)
            with suppress(NotFound):
                if (node := await self._client.get(Node, self._name)).metadata.uid == self._uid:
                    return NodeTasks(tasks, node, await self._blockers(tasks) if tasks else ())
            return NodeTasks(tasks)

        await self._run(read, check_drained)
        volumes = await self._deadline.ask(partial(self._client.list, Volume))
        if names := [volume.metadata.name for volume in volumes if volume.spec.node == self._name]:
            say(f"Its volumes stay there, and what uses them waits for it: {some_of(names)}")

    async def until_vacated(self) -> None:
        """Until every task of the deleted node is finished."""

        async def read(last: NodeTasks | None, hold: float) -> NodeTasks:
            tasks = await self._next_tasks(last, hold)
            # Another node may take the name meanwhile.
            own = {task.metadata.uid for task in (last.tasks if last else tasks)}
            return NodeTasks([task for task in tasks if task.metadata.uid in own])

        await self._run(read, check_vacated)

    async def _run(self, read: loop.Read[NodeTasks], check: Callable[[NodeTasks], Result]) -> None:
        async def explained(state: NodeTasks, pending: Pending) -> str:
            leaderless = await loop.missing_leaders(self._client, state.tasks[0].metadata.namespace)
            return "\n  ".join([pending.text, *leaderless])

        async def show(state: NodeTasks, pending: Pending) -> None:
            self._progress.show(await explained(state, pending))

        state, result = await loop.poll(read, check, self._deadline, show)
        if isinstance(result, Pending):
            result = Failed(f"timed out with {await explained(state, result)}")
        if isinstance(result, Failed):
            raise WaitFailed(f"{self._name}: {result.text}")
        say(f"{self._name}: {result.text}")

    async def _next_tasks(self, last: NodeTasks | None, hold: float) -> list[Task]:
        if last:
            with suppress(NotFound):
                await self._client.changed(min(last.tasks, key=lambda t: t.wanted), wait=hold)
            await asyncio.sleep(min(self._deadline.left, loop.LINE_SECONDS))
        return await self._client.list(Task, node=self._name, finished=False)

    async def _blockers(self, tasks: Sequence[Task]) -> list[Blocker]:
        """The first few tasks, starting with those that have a replacement."""
        surges = await self._client.list(Task, surge=True, finished=False)
        by_slot = {(task.owner_key, task.slot): task for task in surges if task.wanted}
        pairs = [(task, by_slot.get((task.owner_key, task.slot))) for task in tasks]
        pairs.sort(key=lambda pair: (pair[1] is None, pair[0].wanted))
        first = pairs[:_MOST_EXPLAINED]
        return [Blocker(task, surge, await self._parallelism(task)) for task, surge in first]

    async def _parallelism(self, task: Task) -> int | None:
        if task.service_key and task.spec.slot and is_pinned(task):
            namespace = task.metadata.namespace or ""
            with suppress(NotFound):
                service = await self._client.get(Service, task.spec.service, namespace=namespace)
                return service.spec.update.parallelism
        return None
