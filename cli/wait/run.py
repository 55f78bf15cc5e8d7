"""Waiting for a run to end, and what to say of how it ended."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from covey.cli.exits import Exit
from covey.cli.output.text import counted, with_reason
from covey.cli.wait import loop
from covey.cli.wait.loop import Failed, Pending, Progress, Result, Succeeded
from covey.cli.wait.target import WaitTarget
from covey.schemas import Run, RunState, Trigger

Command = Callable[..., str]
"""The `covey` command with these words, ready to paste."""

_STALL_SECONDS = 3
"""A run that has been pending this long may lack a controller."""


def check_run(command: Command, run: Run) -> Result:
    """It has no limit of its own: the job's `timeout` and `deadline` bound the work."""
    status, many = run.status, run.status.total > 1
    if status.state is RunState.SUCCEEDED:
        return Succeeded(f"succeeded, in all {status.total} slots" if many else "succeeded")
    text = state_text(run)
    if run.finished:
        text += f" {counted(status.succeeded, 'slot')} succeeded." if status.succeeded else ""
        return Failed(text, run.failed_task, _advice(run, command))
    if many and status.state is RunState.RUNNING and not status.stop_as:
        text = with_reason(_counts(run), status.reason)
    done = status.succeeded + status.failed + status.cancelled + status.unknown
    cancel = command("cancel", run.metadata.name)
    return Pending(
        text,
        (done, status.total) if many else None,
        doing=f"({text.rstrip('.')}). The run continues; {cancel} stops it.",
    )


def state_text(run: Run) -> str:
    stopping = run.status.stop_as and not run.finished
    return with_reason("stopping" if stopping else run.status.state, run.status.reason)


def exit_code(run: Run) -> int:
    """The program's, unless that would pass for a success that the run was not."""
    if run.status.state is RunState.SUCCEEDED:
        return Exit.YES
    return run.status.exit_code or Exit.NO


def _counts(run: Run) -> str:
    status = run.status
    others = {state: n for state, n in status.counts.items() if state is not RunState.SUCCEEDED}
    rest = "".join(f", {count} {state}" for state, count in others.items() if count)
    return f"{status.succeeded}/{status.total} succeeded{rest}"


def _advice(run: Run, command: Command) -> str:
    state, retry = run.status.state, command("retry", run.metadata.name)
    if state is RunState.UNKNOWN:
        again = f"and if not, run {retry}" if run.spec.trigger.of_a_job else "before you repeat it"
        return f"Covey cannot tell how far it got. Check whether its work was done, {again}."
    if state is RunState.SKIPPED or not run.spec.trigger.of_a_job:
        return ""
    if state is RunState.FAILED and run.spec.trigger is Trigger.APPLY:
        return f"To try again, apply the manifest again, or run {retry}."
    return f"To try again, run {retry}."


class Stall:
    """Looks for controllers with no leader, while a run does not get going."""

    def __init__(self, target: WaitTarget) -> None:
        self._target = target
        self._next_look = time.monotonic() + _STALL_SECONDS
        self._missing: list[str] = []

    async def explained(self, run: Run, text: str) -> str:
        if run.status.state is not RunState.PENDING:
            return text
        if time.monotonic() >= self._next_look:
            self._missing = await loop.missing_leaders(self._target.client, self._target.namespace)
            self._next_look = time.monotonic() + _STALL_SECONDS
        return " ".join([f"{text.rstrip('.')}.", *self._missing]) if self._missing else text


async def find_run(target: WaitTarget) -> WaitTarget:
    """The run of the target's name."""
    run = await target.client.get(Run, target.name, namespace=target.namespace)
    return replace(target, kind=Run, uid=run.metadata.uid)


async def until_succeeded(target: WaitTarget) -> None:
    await _until(target, partial(check_applied, target.covey))


def check_applied(command: Command, run: Run) -> Result:
    """An apply ends when canaries await promotion, and so does its wait for what follows them."""
    if other := run.status.awaiting_promotion_of:
        return Succeeded(f"it starts once you promote the canaries of {other}")
    return check_run(command, run)


async def until_cancelled(target: WaitTarget) -> None:
    await _until(target, partial(check_cancelled, target.covey))


def check_cancelled(command: Command, run: Run) -> Result:
    """It fails only if the run's tasks may still be running."""
    result, state = check_run(command, run), run.status.state
    if isinstance(result, Pending):
        return Pending(result.text, result.steps, doing=f"while it is still {state}")
    if state is RunState.UNKNOWN:
        return Failed(result.text, advice="Its tasks may run on until their nodes are back.")
    late = "" if state is RunState.CANCELLED else "it ended before it could be cancelled; "
    return Succeeded(late + result.text)


async def _until(target: WaitTarget, check: Callable[[Run], Result]) -> None:
    progress, stall = Progress(target.label), Stall(target)

    async def read(last: Run | None, hold: float) -> Run:
        return await (target.changed(last, hold) if last else target.get(Run, target.name))

    async def show(run: Run, pending: Pending) -> None:
        text = await stall.explained(run, pending.text)
        if text != RunState.PENDING or progress.is_live:
            progress.show(text, pending.steps)

    _, result = await loop.poll(read, check, target.deadline, show)
    await target.finish(result)
