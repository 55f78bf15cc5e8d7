"""Declares which keys a change queues, in the terms of controller-runtime: for, owns, watches."""

from collections.abc import Callable, Iterable
from typing import Generic, Self

from covey.bus.cache.view import Change, K, View
from covey.schemas.objects.kinds import Kind
from covey.schemas.objects.metadata import object_key

KeysFor = Callable[[View, Change], Iterable[K]]
Predicate = Callable[[Change], bool]


class Wiring(Generic[K]):
    """One rule for each kind. A change to a kind that has no rule queues nothing.

    `unless` names the changes that a rule passes over. `for_` and `owns` are for controllers whose
    keys are objects' keys.
    """

    def __init__(self) -> None:
        self.rules: dict[Kind, KeysFor[K]] = {}
        self._primary: str | None = None

    def for_(
        self: "Wiring[str]",
        kind: Kind,
        *,
        keys: KeysFor[str] | None = None,
        unless: Predicate | None = None,
    ) -> "Wiring[str]":
        """The kind that is reconciled. A change to an object queues `keys`, by default its own."""
        self._primary = kind.__name__
        return self.watches(kind, keys=keys or own_key, unless=unless)

    def owns(self: "Wiring[str]", *kinds: Kind, unless: Predicate | None = None) -> "Wiring[str]":
        """A change to an object queues its owner's key, if the owner is of the kind of `for_`."""
        if self._primary is None:
            raise TypeError("name the owner's kind with `for_` before `owns`")
        return self.watches(*kinds, keys=self._owner_key, unless=unless)

    def watches(self, *kinds: Kind, keys: KeysFor[K], unless: Predicate | None = None) -> Self:
        """A change to an object queues whatever `keys` returns."""

        def unless_passed_over(view: View, change: Change) -> Iterable[K]:
            return () if unless and unless(change) else keys(view, change)

        for kind in kinds:
            if kind in self.rules:
                raise TypeError(f"{kind.__name__} already has a rule")
            self.rules[kind] = unless_passed_over if unless else keys
        return self

    def _owner_key(self, _: View, change: Change) -> Iterable[str]:
        metadata = change.obj.metadata
        if metadata.owner and metadata.owner.kind == self._primary:
            return (object_key(metadata.namespace, metadata.owner.name),)
        return ()


def own_key(_: View, change: Change) -> Iterable[str]:
    return (change.obj.metadata.key,)
