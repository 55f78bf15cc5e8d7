"""Writes the ledger to the kernel's nftables table, and notices when someone else changes that."""

import asyncio
import ctypes
import weakref
from contextlib import suppress

from covey.agent.network.mesh import programs
from covey.agent.network.mesh.events import RulesetEvents
from covey.agent.network.mesh.ledger import Change, Ledger, statements
from covey.agent.network.mesh.ruleset import FRONTS, REMOVAL, pick_chain


class _Library:
    """nft's own library. A change takes it 0.1 ms, where the program takes 16."""

    def __init__(self) -> None:
        self._library = library = ctypes.CDLL("libnftables.so.1")
        library.nft_ctx_new.restype = ctypes.c_void_p
        library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
        self._context = ctypes.c_void_p(library.nft_ctx_new(0))
        library.nft_ctx_buffer_error(self._context)
        weakref.finalize(self, library.nft_ctx_free, self._context).atexit = False

    def run(self, script: str) -> None:
        if self._library.nft_run_cmd_from_buffer(self._context, script.encode()):
            said = self._library.nft_ctx_get_error_buffer(self._context)
            raise programs.ProgramFailed(f"nft failed: {said.decode(errors='replace')[:400]}")


_SYSTEM_NFT = ("/usr/sbin/nft", "/sbin/nft", "/usr/bin/nft")
_LARGE = 50_000
"""A longer script goes to the program, so that the agent's memory does not grow to parse it."""


class Firewall:
    def __init__(self, events: RulesetEvents) -> None:
        self._events = events
        self._library: _Library | None = None
        self._rules = ""
        self._picks: set[str] = set()
        self._writing = False
        self.ledger = Ledger()
        self._loaded: Ledger | None = None
        """The ledger that the kernel is known to be in step with."""

    def begin(self, rules: str) -> None:
        """Start again with an empty ledger. The next commit replaces the table, in one step."""
        self._rules, self.ledger = rules, Ledger()

    async def commit(self) -> list[Change] | None:
        """Returns what it has changed, or None if it has loaded the whole table. One at a time."""
        changes, self._writing = self.ledger.take_changes(), True
        try:
            if not self._events.take_writes() and self._loaded is self.ledger:
                with suppress(programs.ProgramFailed):
                    await self._write("", changes)
                    return changes
            try:
                await self._load("")
            except programs.ProgramFailed:  # The table has a set or a chain of another type.
                await self._load(REMOVAL)
            return None
        finally:
            self._writing = False

    async def _load(self, first: str) -> None:
        self._events.take_writes()
        self.ledger.take_changes()
        self._picks = set()
        await self._write(first + self._rules, self.ledger.whole())

    async def _write(self, rules: str, changes: list[Change]) -> None:
        ledger, self._loaded = self.ledger, None
        picks = {c.new for c in changes if c.new and c.set in FRONTS} - self._picks
        chains = map(pick_chain, picks)
        if script := "\n".join((*filter(None, [rules]), *chains, *statements(changes))):
            if not rules and len(script) < _LARGE and (library := self._safe_library()):
                await asyncio.to_thread(library.run, script)
            else:
                self._events.others_wrote = False
                await programs.run("nft", "-f", "-", stdin=script + "\n")
        self._picks |= picks
        if self._events.take_writes() <= bool(script):
            self._loaded = ledger

    def _safe_library(self) -> _Library | None:
        """nft 1.0 crashes on sets that a newer one has made, and must not take the agent with it.

        So the library is used only if it is the program's own, and that has seen every other table.
        """
        if not self._library and programs.find("nft") in _SYSTEM_NFT:
            with suppress(OSError):
                self._library = _Library()
        return None if self._events.others_wrote else self._library

    @property
    def drifted(self) -> bool:
        """Whether the next commit will have to load the table again."""
        return not self._writing and (self._loaded is None or bool(self._events.writes))
