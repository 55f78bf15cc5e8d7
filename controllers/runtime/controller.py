"""The base class of every controller."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from typing import ClassVar, Generic, Protocol, TypeVar

from ...bus.view import Change, Listener, View
from ...schemas.kinds import Kind
from .decision import Decision, Moment

K = TypeVar("K", bound=Hashable)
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
        """Be told of every commit for the rest of the term."""
        ...


class Controller(ABC, Generic[K]):
    """Reconciles one concern, a key at a time, while it holds the lease called `name`."""

    name: ClassVar[str]
    watches: ClassVar[tuple[Kind, ...]]

    @abstractmethod
    def keys(self, view: View) -> Iterable[K]:
        """Every key, for the pass at the start of a term and the periodic one."""

    @abstractmethod
    def affected(self, view: View, change: Change) -> Iterable[K]:
        """The keys to look at after a change. The view already holds the change's whole commit."""

    @abstractmethod
    def reconcile(self, view: View, key: K, moment: Moment) -> Decision:
        """Decide, with no I/O. The view includes what earlier keys of the batch decided."""

    async def attend(self) -> None:
        """Keep up whatever a standby needs as well, for as long as the process runs."""
        await asyncio.Event().wait()

    async def prepare(self) -> None:
        """Return once this copy is fit to lead. Awaited before each attempt at the lease."""

    async def lead(self, term: Term[K], started: Callable[[], None]) -> None:
        """Do the I/O that goes with leading, if any. It is cancelled when the term ends.

        No key is reconciled before `started` is called. Raising ends the term.
        """
        started()
