"""The seam between an agent's session and its node's network, which the session feeds the table."""

from collections import deque
from typing import Protocol

from covey.schemas.api.network import NetworkQuery, NodeCheck
from covey.schemas.network import TableChange, unpack
from covey.schemas.objects.network import NodeNetwork
from covey.schemas.protocol import TablePart

_CHANGES_REMEMBERED = 1024


class Network(Protocol):
    """Only `check` waits. Call the client's `network_changed` when `status` or `applied` changes.

    Changes are numbered from 1 for the life of the process, whatever becomes of its sessions.
    """

    def status(self) -> NodeNetwork:
        """It goes into every heartbeat. Other nodes drop a peer that says it is not on the mesh."""
        ...

    def take(self, change: TableChange, number: int) -> None:
        """Put the change into the table now, and apply it soon. Do not alter `change`.

        A service's record normally comes before the first assignment of one of its tasks.
        """
        ...

    @property
    def applied(self) -> int:
        """The number of the last change that new connections follow, or 0. Stops wait for it."""
        ...

    def settle(self, number: int) -> None:
        """Every live node has applied this change, so an address that it lacks may be reused.

        The news comes with a heartbeat's acknowledgement, and so can be a few seconds late.
        """
        ...

    def renew_key(self) -> None:
        """This machine is a copy. With the same key, it would draw the original's traffic."""
        ...

    async def check(self, query: NetworkQuery) -> NodeCheck:
        """Test the mesh from this node, or raise a `CoveyError` that says why it cannot."""
        ...


class TableFeed:
    """Joins a difference's parts, and translates between revisions and the network's numbers.

    A revision means something only within its session.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._number = 0
        self.begin_session()

    def begin_session(self) -> None:
        self._received = self._applied = 0
        self._joining: tuple[int, int] = (0, 0)
        self._parts: dict[int, str] = {}
        self._unapplied = deque[tuple[int, int]](maxlen=_CHANGES_REMEMBERED)
        self._unsettled = deque[tuple[int, int]](maxlen=_CHANGES_REMEMBERED)

    def receive(self, part: TablePart) -> None:
        if not part.base <= self._received < part.revision or part.revision < self._joining[0]:
            return
        if (difference := (part.revision, part.base)) != self._joining:
            self._joining, self._parts = difference, {}
        self._parts[part.index] = part.data
        if len(self._parts) == part.count:
            change = unpack("".join(self._parts.pop(index) for index in range(part.count)))
            self._received, self._number = part.revision, self._number + 1
            self._unapplied.append((self._number, part.revision))
            self._unsettled.append((self._number, part.revision))
            self.network.take(change, self._number)

    def has(self, revision: int) -> bool:
        """Whether the network has taken that revision. A task that joins it later follows that."""
        return self._received >= revision

    def applied(self) -> int:
        """The revision to acknowledge."""
        while self._unapplied and self._unapplied[0][0] <= self.network.applied:
            _, self._applied = self._unapplied.popleft()
        return self._applied

    def settle(self, revision: int) -> None:
        """A node that is stuck is not waited for, but must still wait for itself."""
        number, revision = 0, min(revision, self.applied())
        while self._unsettled and self._unsettled[0][1] <= revision:
            number, _ = self._unsettled.popleft()
        if number:
            self.network.settle(number)
