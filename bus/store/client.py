"""The store on Redis. Its rules are in the Lua scripts; this runs them and explains refusals."""

import asyncio
import json
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from covey.bus.backend import LeaseAction, LogSlice
from covey.bus.errors import (
    ClaimTaken,
    Conflict,
    Incompatible,
    NotLeader,
    NotOwner,
    Refused,
    Unavailable,
)
from covey.bus.store.commit import Commit, Position, needs_room
from covey.bus.store.ownership import script_rules
from covey.bus.store.pool import RedisPool, translated
from covey.bus.store.requirements import durability_warnings
from covey.bus.store.wire import Entry, encode_guards, encode_write
from covey.schemas.objects.kinds import Kind

FORMAT = 2
"""Format 2 may hold runs, whose tasks a build of format 1 would remove as orphans."""
LOG_CAP = 100_000
"""The most entries that the log holds, however far behind a bookmark is."""

_LOG_PAGE = 64
_COMMIT_TRIES = 3
_PRIVATE = "covey:private"


def _script(name: str, log_cap: int, *, needs_room: bool = False) -> str:
    # A full Redis refuses a script without this flag, and before it has written anything.
    flags = "" if needs_room else " flags=allow-oom"
    uses_rules = name in ("commit", "scan")
    rules = f"cjson.decode([==[{json.dumps(script_rules())}]==])" if uses_rules else "nil"
    folder = files(f"{__package__}.lua")
    return (
        f"#!lua{flags}\nlocal FORMAT, LOG_CAP, RULES = {FORMAT}, {log_cap}, {rules}\n"
        + folder.joinpath("prelude.lua").read_text()
        + folder.joinpath(f"{name}.lua").read_text()
    )


class Store:
    def __init__(
        self,
        url: str,
        *,
        ca_file: Path | None = None,
        replicas: int = 0,
        timeout: float = 5,
        log_cap: int = LOG_CAP,
    ) -> None:
        self.pool = RedisPool(url, ca_file, replicas, timeout)
        self._log_cap = log_cap
        self._scripts: dict[tuple[str, bool], Any] = {}
        self._clock_offset = 0.0
        self._latest = 0.0
        # A stopping process closes while its leases are released. A release that was cut off
        # would keep the standby waiting for the whole lease.
        self._closing = asyncio.Lock()

    async def close(self) -> None:
        async with self._closing:
            await self.pool.close()

    def now(self) -> datetime:
        self._latest = max(self._latest, time.time() + self._clock_offset)
        return datetime.fromtimestamp(self._latest, UTC)

    async def run_script(
        self, name: str, *args: str | bytes | int, needs_room: bool = False
    ) -> list[Any]:
        """Run `lua/NAME.lua`. With `needs_room`, a full Redis refuses it."""
        if (run := self._scripts.get((name, needs_room))) is None:
            source = _script(name, self._log_cap, needs_room=needs_room)
            run = self._scripts[name, needs_room] = self.pool.redis.register_script(source)
        reply: list[Any] = await self.pool.ask(lambda redis: run(args=args, client=redis))
        if reply[0] == b"format":
            raise Incompatible(
                f"the store has format {int(reply[1])}, and this build of Covey knows only "
                f"format {FORMAT} and older; upgrade Covey"
            )
        return reply

    async def scan(self, kind: Kind) -> list[bytes]:
        records: list[bytes] = []
        cursor = b"0"
        while True:
            _, cursor, page = await self.run_script("scan", kind.__name__, cursor)
            records += page
            if cursor == b"0":
                return records

    async def read_log(self, after: Position | None) -> LogSlice:
        asked = time.time()
        _, era, sequence, micros, entries = await self.run_script(
            "read", str(after), _LOG_PAGE if after else 0
        )
        # Redis read its clock between the two times; move ours no further than that requires.
        theirs = int(micros) / 1e6
        self._clock_offset = min(max(self._clock_offset, theirs - time.time()), theirs - asked)
        return LogSlice(Position(int(era), sequence), [Entry.parse(text) for text in entries])

    async def commit(self, commit: Commit) -> Entry | Position:
        args = [commit.id, commit.writer, commit.token, commit.era, encode_guards(commit.guards)]
        writes = b"\n".join(map(encode_write, commit.writes))
        private = [field for id_, value in commit.private.items() for field in (id_, value or b"")]
        tries = 0
        while True:
            # A repeat must get as far as finding out whether the first try landed.
            room = needs_room(commit) and not tries
            try:
                outcome, *details = await self.run_script(
                    "commit", *args, writes, *private, needs_room=room
                )
                break
            except Unavailable:
                # Safe to repeat: the commit's id makes a second landing impossible.
                if (tries := tries + 1) == _COMMIT_TRIES:
                    raise
                await asyncio.sleep(0.05 * tries)
        if outcome == b"ok":
            return Entry.parse(details[0])
        if outcome == b"repeat":
            return Position(*map(int, details[0].split(b"-")))
        raise _refusal(commit.writer, outcome.decode(), [detail.decode() for detail in details])

    async def lease(
        self, action: LeaseAction, name: str, token: str, seconds: float, settled: bool
    ) -> bool:
        async with self._closing if action == "release" else nullcontext():
            reply = await self.run_script(
                "lease", action, name, token, int(seconds * 1000), int(settled)
            )
        return bool(reply[1])

    async def leaders(self) -> frozenset[str]:
        """The controllers that have a leader which has finished its first pass."""
        return frozenset(name.decode() for name in (await self.run_script("lease", "list"))[1])

    async def trim_log(self, keep_from: Position) -> int:
        """Drop older entries, but none that a bookmark still needs. Returns how many."""
        return (await self.run_script("trim", *keep_from))[1]

    async def bookmark(self, reader: str, position: Position, note: str = "") -> None:
        """Keep the log from `position` on for a reader that must miss nothing, up to the cap."""
        await self.run_script("bookmark", reader, str(position), note)

    async def bookmark_note(self, reader: str) -> str:
        """What the reader saved with its bookmark, if anything."""
        note = await self.pool.ask(lambda redis: redis.hget("covey:bookmark-notes", reader))
        return (note or b"").decode()

    async def advance(self, writer: str) -> None:
        """Move the head on by an entry that changes nothing."""
        await self.run_script("advance", writer)

    async def private(self, id_: str) -> bytes | None:
        """A value from the side hash."""
        return await self.pool.ask(lambda redis: redis.hget(_PRIVATE, id_))

    async def private_or(self, id_: str, first_value: bytes) -> bytes:
        """A value from the side hash that is set once, by whoever asks first."""
        while (value := await self.private(id_)) is None:
            await self.pool.ask(lambda redis: redis.hsetnx(_PRIVATE, id_, first_value))
        return value

    async def durability_warnings(self) -> list[str]:
        """Redis settings under which an acknowledged write can be lost."""
        with translated():
            return await durability_warnings(self.pool.redis)


def _refusal(writer: str, outcome: str, details: list[str]) -> Refused:
    match outcome, details:
        case "lease", _:
            return NotLeader(f"{writer} no longer holds its lease")
        case "era", _:
            return Conflict("the store has begun a new era")
        case "owner", [kind, key, part]:
            return NotOwner(f"the {part} of {kind} {key} is not {writer}'s to write", (kind, key))
        case "claim", [kind, key, claim, holder]:
            return ClaimTaken(f"{key} needs {claim}, which {holder} holds", (kind, key))
        case _:
            kind, key, part = details
            return Conflict(f"the {part} of {kind} {key} has changed", (kind, key))
