"""The base class of every controller."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, cast

from covey.bus.cache.interest import Interest
from covey.bus.cache.view import Change, K, Listener, View
from covey.controllers.runtime.decision import Decision, Moment
from covey.controllers.runtime.wiring import KeysFor, Wiring
from covey.schemas import Task
from covey.schemas.objects.kinds import Kind

if TYPE_CHECKING:
    from covey.client import Client  # Built-in controllers do without it, and it is slow to load.

K_contra = TypeVar("K_contra", bound=Hashable, contravariant=True)


class Term(Protocol[K_contra]):
    """One unbroken stretch of leadership."""

    @property
    def view(self) -> View: ...

    @property
    def valid(self) -> bool:
        """Whether the lease still holds, timed from when it was last asked for."""
        ...

    @property
    def era_began(self) -> datetime:
        """When the store last restarted or failed over, and so may have lost commits."""
        ...

    def now(self) -> datetime: ...

    def wake(self, key: K_contra) -> None: ...

    def listen(self, listener: Listener) -> None:
        """Call the listener for every commit for the rest of the term."""
        ...


@dataclass(frozen=True, slots=True)
class Context:
    """What a user's controller acts with."""

    view: View
    """The watched objects. It may change, or fall behind, during an `await`."""
    client: "Client"
    """Its writes are refused once this term of leadership is over."""


class Controller(Generic[K]):
    """Reconciles one concern, a key at a time, while it holds the lease called `name`.

    Define `reconcile`. A user's controller that needs I/O defines `act` instead.
    """

    name: ClassVar[str]
    watches: tuple[Kind, ...]
    """The kinds in its view."""

    def keys(self, view: View) -> Iterable[K]:
        """Every key, for the pass at the start of a term and the periodic one.

        By default, those of the first kind in `watches`: `NAMESPACE/NAME`, or a node's name.
        """
        return cast("Iterable[K]", view.all(self.watches[0]))

    def wiring(self) -> Wiring[K]:
        """Which keys a change to each of the watched kinds queues. It is called once.

        By default, that of the object or of its owner, whichever is of the first kind.
        """
        primary, *owned = dict.fromkeys(self.watches)
        return cast("Wiring[K]", Wiring[str]().for_(primary).owns(*owned))

    def affected(self, view: View, change: Change) -> Iterable[K]:
        """The keys to reconcile after a change, which the view already holds."""
        rule = self._rules.get(type(change.new or change.old))
        return rule(view, change) if rule else ()

    @cached_property
    def _rules(self) -> Mapping[Any, KeysFor[K]]:
        return self.wiring().rules

    def reconcile(self, view: View, key: K, moment: Moment) -> Decision:
        """Decide, with no I/O. The view includes what earlier keys of the batch decided."""
        raise NotImplementedError(f"{type(self).__name__} must define reconcile")

    async def act(self, key: K, context: Context) -> float | None:
        """Reconcile with I/O, and return the seconds until the key is queued again, if ever.

        If it raises, the key is tried again with back-off. It is cancelled when the term ends.
        """
        raise NotImplementedError

    def interest(self, task: Task) -> Interest:
        """How much of the task a built-in controller needs to be current. Others get all of it."""
        return Interest.EVERYTHING

    async def attend(self) -> None:
        """Do the I/O that a standby needs too, for as long as the process runs."""
        await asyncio.Event().wait()

    async def prepare(self) -> None:
        """Return once this copy is fit to lead. Awaited before each attempt at the lease."""

    async def lead(self, term: Term[K], started: Callable[[], None]) -> None:
        """Do the I/O that goes with leading, if any. It is cancelled when the term ends.

        No key is reconciled before `started` is called. Raising ends the term.
        """
        started()
