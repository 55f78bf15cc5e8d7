"""What an agent keeps of the network on disk, so that it can start without the control plane."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.shared.files import append, load_state, save_state
from covey.agent.network.table import Changed, Table
from covey.common.files import replace_file
from covey.schemas.base import from_json, to_json
from covey.schemas.network import TableChange
from covey.schemas.objects.network import Backend

_COMPACT_AT = 256 * 1024


class NetworkFiles:
    """The table is not synced, and a failed write is no error: the dispatcher sends it again."""

    def __init__(self, agent_directory: Path) -> None:
        self.root = agent_directory.resolve() / "network"
        self._table, self._freed = self.root / "table", self.root / "freed"
        self._rewrite_at = 0
        """The size at which the table's journal is replaced by the whole table."""

    def claim(self, node_key: str) -> None:
        """Forget another node's keys and table, as in a directory that was copied."""
        owner, digest = self.root / "owner", hashlib.sha256(node_key.encode()).hexdigest()
        with suppress(OSError):
            self.root.mkdir(mode=0o700, exist_ok=True)
            if owner.exists() and owner.read_bytes() == digest.encode():
                return
            for path in (self._table, self._freed):
                path.unlink(missing_ok=True)
            self.forget_keys()
            replace_file(owner, digest.encode(), sync=True)

    def forget_keys(self) -> None:
        for path in self.root.glob("*.key"):
            with suppress(OSError):
                path.unlink()

    def mark(self, backend: Backend) -> Path:
        """It exists while the back end may have made something on this machine."""
        return self.root / f"uses-{backend}"

    def load_table(self) -> Table | None:
        table = None
        with suppress(OSError, ValueError):  # A kill can tear the last line.
            for line in self._table.read_bytes().split(b"\n"):
                change, table = from_json(TableChange, line), table or Table()
                table.apply(change, Changed())
        return table

    def save_change(self, change: TableChange, table: Table) -> None:
        """Append a change that `table` has taken. Its cost does not grow with the table."""
        limit, self._rewrite_at = self._rewrite_at, 0
        try:
            if not limit or append(self._table, b"\n" + to_json(change)) > limit:
                replace_file(self._table, whole := to_json(table.whole()))
                limit = _COMPACT_AT + 2 * len(whole)
            self._rewrite_at = limit
        except OSError:
            # The next agent would apply the outdated one, and so undo what has changed since.
            with suppress(OSError):
                self._table.unlink()

    def load_freed(self) -> list[str]:
        with suppress(OSError):
            return load_state(self._freed, lambda line: from_json(list[str], line)) or []
        return []

    def save_freed(self, addresses: Iterable[str]) -> None:
        with suppress(OSError):
            save_state(self._freed, json.dumps(list(addresses)).encode())
