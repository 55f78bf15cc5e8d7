"""Starting a run and staying with it. Ctrl-C cancels it, as it would end a local command."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from covey.cli.exits import Exit
from covey.cli.foreground.follow import Follower
from covey.cli.output.text import say, warn
from covey.cli.wait.loop import WaitFailed
from covey.cli.wait.target import WaitTarget
from covey.client import Conflict, Unavailable
from covey.common.background import first_to_end
from covey.schemas import CoveyError, Run

Start = Callable[[], Awaitable[Run]]


async def start_run(target: WaitTarget, start: Start, *, detach: bool) -> int:
    """`target` is the job or service to start a run of. Returns the code to exit with."""
    if detach:
        say((await _start_once(target, start)).metadata.name)
        return Exit.YES
    return await _Foreground(target, start).until_ended()


async def _start_once(target: WaitTarget, start: Start) -> Run:
    """The request is never repeated, since it may be only the reply that was lost."""
    try:
        return await start()
    except Unavailable as error:
        raise Unavailable(f"{error}\n{_may_have_started(target)}") from error


def _may_have_started(target: WaitTarget) -> str:
    return f"The run may have started. Check {target.covey('get', 'runs')} before you try again."


class _Foreground:
    def __init__(self, target: WaitTarget, start: Start) -> None:
        self._target, self._start = target, start
        self._follower: Follower | None = None
        self._signal: int | None = None
        self._cancelling, self._leaving = asyncio.Event(), asyncio.Event()
        self._cancel_sent = False
        self._code: int = Exit.REFUSED

    async def until_ended(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As for a script's `&`.
                asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)
        try:
            await first_to_end(self._start_and_follow(), self._leaving.wait())
        except WaitFailed as failure:
            warn(str(failure))
            return Exit.NO
        except (CoveyError, BrokenPipeError):
            self._say_what_is_left()
            raise
        if self._leaving.is_set():
            self._say_what_is_left()
            if not self._follower:
                warn(_may_have_started(self._target))
        return 128 + self._signal if self._signal else self._code

    def _interrupt(self, number: int) -> None:
        (self._leaving if self._signal else self._cancelling).set()
        self._signal = self._signal or number

    async def _start_and_follow(self) -> None:
        run = await _start_once(self._target, self._start)
        self._target = replace(self._target, kind=Run, name=run.metadata.name, uid=run.metadata.uid)
        self._follower = follower = Follower(self._target, run)
        follower.remark("created")

        async def follow() -> None:
            try:
                self._code = await follower.until_ended()
            except BrokenPipeError:
                # Ctrl-C ends the rest of a pipeline too, and must still cancel the run.
                if self._signal:
                    await self._cancel()
                raise

        await first_to_end(follow(), self._cancel_when_asked(follower))

    async def _cancel_when_asked(self, follower: Follower) -> None:
        await self._cancelling.wait()
        with suppress(BrokenPipeError):
            follower.remark("cancelling. Press Ctrl-C again to stop waiting for it.")
        await self._cancel()
        await asyncio.Event().wait()  # Only the run's end ends the wait.

    async def _cancel(self) -> None:
        target = self._target
        with suppress(Conflict):  # It has ended already.
            request = partial(target.client.cancel_run, target.name, namespace=target.namespace)
            await target.deadline.ask(request)
        self._cancel_sent = True

    def _say_what_is_left(self) -> None:
        if not self._follower or self._follower.run.finished:
            return
        command, name = self._target.covey, self._target.name
        if self._cancel_sent:
            text = f"it is being cancelled; {command('describe', 'run', name)} shows its state"
        elif self._follower.run.spec.interactive:
            text = "its program is stopped now that it has no client"
        else:
            text = f"it was not cancelled; see {command('logs', name)} or {command('cancel', name)}"
        with suppress(BrokenPipeError):
            warn(f"{self._target.label}: {text}")
