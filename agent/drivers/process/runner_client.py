"""The agent's connection to one runner, and what it knows of that runner's tasks."""

import asyncio
import itertools
import json
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import structlog

from covey.agent.drivers.base import DriverUnavailable, Observation
from covey.agent.drivers.process.convert import stop_rule
from covey.agent.drivers.process.fence import ProcessFence
from covey.agent.drivers.process.logs import read_pages
from covey.agent.drivers.process.runner.control import start_runner, stop_one_runner
from covey.agent.drivers.process.runner.files import RunnerFiles
from covey.agent.drivers.process.runner.state import PROTOCOL, Message, ProcessRun, encode, run_from
from covey.agent.drivers.shared.commands import describe_failure
from covey.agent.drivers.shared.logs import LogReads, Pages
from covey.common.background import first_to_end
from covey.schemas.manifest.models.task import Stop
from covey.schemas.protocol import LogQuery

log = structlog.get_logger()

_LARGEST_MESSAGE = 1 << 30
_START_ATTEMPTS = 5
_RETRY = 0.02
_SLOW_HANDSHAKE = 5.0


class RunnerClient:
    def __init__(self, directory: Path) -> None:
        self.outdated = False
        """The runner is from an earlier Covey."""
        self.enforces: Collection[str] = ()
        self.files = RunnerFiles(directory)
        self._runs: dict[str, ProcessRun] = {}
        self.changed: Callable[[str], None] = lambda _: None
        self._connection: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._unconfirmed: set[str] = set()
        self._answers: dict[int, asyncio.Future[Message | None]] = {}
        self.log_reads = LogReads(self._log_pages)
        self._ids = itertools.count()
        self.fence = ProcessFence(self.files, lambda uid: self.changed(uid))

    @property
    def idle(self) -> bool:
        return all(run.gone for run in self._runs.values())

    async def open(self) -> None:
        await first_to_end(self._connect(), self.fence.run())

    async def run(self) -> None:
        await first_to_end(self._follow(), self.fence.run())

    async def retire(self, *, forget: bool = False) -> None:
        """End a runner that is idle. Unless forgotten, its records and logs stay for the next."""
        self._disconnect()
        await asyncio.to_thread(stop_one_runner, self.files)
        if forget:
            shutil.rmtree(self.files.agent_directory)

    async def _follow(self) -> None:
        try:
            while True:
                reader = self._connection[0] if self._connection else await self._connect()
                while message := await _receive(reader):
                    self._take(message)
                log.warning("the runner has ended; starting another")
                self._disconnect()
        finally:
            self._disconnect()

    def uids(self) -> Collection[str]:
        return self._runs.keys()

    def observe(self, uid: str) -> Observation | None:
        return self.fence.observe(self._runs[uid]) if uid in self._runs else None

    def start(self, uid: str, request: Message) -> None:
        if uid not in self._runs:
            self._unconfirmed.add(uid)
            self._send("start", uid, **request)

    def configure(self, uid: str, stop: Stop) -> None:
        run, rule = self._runs.get(uid), stop_rule(stop)
        if not run or rule != {"signal": run.signal, "grace": run.grace}:
            self._send("configure", uid, **rule)

    def stop(self, uid: str, delay: timedelta) -> None:
        self._unconfirmed.add(uid)
        self._send("stop", uid, delay=delay.total_seconds())

    async def execute(self, uid: str, command: Sequence[str], timeout: timedelta) -> str | None:
        seconds = timeout.total_seconds()
        answer = await self._ask("execute", uid, command=command, timeout=seconds)
        if (status := answer["status"]) is None:
            return answer["error"] or f"timed out after {seconds:g}s"
        return describe_failure(status, answer["output"]) if status else None

    async def _log_pages(self, query: LogQuery, until: datetime | None) -> Pages:
        return read_pages(self.files.logs / query.uid, query, until)

    async def remove(self, uid: str) -> None:
        if run := self._runs.get(uid):
            await self._ask("remove", uid)
            if not run.gone:
                raise DriverUnavailable("the runner has yet to see the end of a fenced task")
            self._runs.pop(uid, None)
        self.fence.forget(uid)

    async def _connect(self) -> asyncio.StreamReader:
        started = 0
        while started < _START_ATTEMPTS:
            if start_runner(self.files):
                started += 1
            with suppress(ConnectionError, FileNotFoundError, BlockingIOError):
                return await self._handshake()
            await asyncio.sleep(_RETRY * 2**started)
        await self.fence.end_all()  # The agent is about to exit, and nothing else would end them.
        raise DriverUnavailable(f"the runner does not start; see {self.files.own_log}")

    async def _handshake(self) -> asyncio.StreamReader:
        reader, writer = await asyncio.open_unix_connection(
            sock=self.files.connect(), limit=_LARGEST_MESSAGE
        )
        warning = asyncio.get_running_loop().call_later(
            _SLOW_HANDSHAKE, log.warning, "the runner does not answer; waiting for it"
        )
        try:
            greeting = await _receive(reader)
            if greeting is None:
                raise ConnectionResetError
        except BaseException:
            writer.close()
            raise
        finally:
            warning.cancel()
        self._connection = reader, writer
        self.outdated = greeting.get("protocol", 1) < PROTOCOL
        self.enforces = greeting.get("enforces", ())
        earlier, self._runs = self._runs, {run["uid"]: run_from(run) for run in greeting["runs"]}
        for run in self._runs.values():
            self.fence.follow(run)
        unconfirmed, self._unconfirmed = self._unconfirmed, set()
        for uid in {*earlier, *self._runs, *unconfirmed}:
            self.changed(uid)
        return reader

    def _disconnect(self) -> None:
        if self._connection:
            self._connection[1].close()
            self._connection = None
        for answer in self._answers.values():
            if not answer.done():
                answer.set_result(None)

    def _take(self, message: Message) -> None:
        if "run" in message:
            run = run_from(message["run"])
            self._runs[run.uid] = run
            self._unconfirmed.discard(run.uid)
            self.fence.follow(run)
            self.changed(run.uid)
        elif "put_off" in message:
            self.changed(message["put_off"])
        elif (answer := self._answers.get(message.get("id", -1))) and not answer.done():
            answer.set_result(message)

    def _send(self, verb: str, uid: str, **fields: Any) -> None:
        if self._connection and not self._connection[1].is_closing():
            self._connection[1].write(encode({"verb": verb, "uid": uid, **fields}) + b"\n")

    async def _ask(self, verb: str, uid: str, **fields: Any) -> Message:
        number = next(self._ids)
        self._answers[number] = asyncio.get_running_loop().create_future()
        try:
            self._send(verb, uid, id=number, **fields)
            if self._connection and (answer := await self._answers[number]):
                return answer
        finally:
            del self._answers[number]
        raise DriverUnavailable("the runner is not there")


async def _receive(reader: asyncio.StreamReader) -> Message | None:
    try:
        return json.loads(await reader.readuntil())
    except (asyncio.IncompleteReadError, OSError):
        return None
