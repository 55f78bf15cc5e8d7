"""What converting a stack's Compose files needs to know of the stack as it is deployed."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from covey.cli.session import Session
from covey.client import NotFound
from covey.schemas import CoveyError, Service, Stack
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.stack import StackSpec

_BIND = "bind:"
"""Starts the key of a `--bind` in a stack's `choices`."""
_WORKLOADS = ("Service", "Job")


def as_choices(binds: Mapping[str, str]) -> dict[str, str]:
    return {_BIND + path: choice for path, choice in binds.items()}


class DeployedStack:
    """It reads the stack once, when first asked."""

    def __init__(self, session: Session, name: str, namespace: str) -> None:
        self._session, self._name, self._namespace = session, name, namespace

    def binds(self) -> dict[str, str]:
        """The remembered `--bind`s, or none if the cluster cannot be asked.

        The files' own problems are worth hearing of even then. `staying` raises the error.
        """
        choices = {} if isinstance(self._spec, CoveyError) else self._spec.choices
        return {k.removeprefix(_BIND): each for k, each in choices.items() if k.startswith(_BIND)}

    def staying(
        self, manifests: Iterable[AnyManifest], only: Collection[str] | None
    ) -> dict[str, set[str]]:
        """The members that stay though they are not applied, each with those that it may reach.

        They have left the files, or belong to another profile. A prune leaves `only` some.
        `allowFrom` is made from the files' networks, so without this they would be cut off, or let
        in where they were not.
        """
        if isinstance(spec := self._spec, CoveyError):
            raise spec
        namespace = self._namespace
        applied = {each.metadata.name for each in manifests if each.kind in _WORKLOADS}
        members = {each.name for each in spec.members + spec.left if each.kind in _WORKLOADS}
        if not (staying := {name for name in members - applied if only is None or name in only}):
            return {}
        allowed = {
            each.metadata.name: each.spec.task.network.allowed(namespace)
            for each in self._session.run(lambda client: client.list(Service, namespace=namespace))
            if each.metadata.name in members
        }
        return {name: reachable(name, namespace, applied, allowed) for name in staying}

    @cached_property
    def _spec(self) -> StackSpec | CoveyError:
        name, namespace = self._name, self._namespace
        try:
            with suppress(NotFound):
                return self._session.run(lambda c: c.get(Stack, name, namespace=namespace)).spec
        except CoveyError as error:
            return error
        return StackSpec()


def reachable(
    client: str, namespace: str, targets: Collection[str], allowed: Mapping[str, Collection[str]]
) -> set[str]:
    """Those that admit it now, by `allowed`. A new one does so only if every other does."""
    entries = {f"{namespace}/{client}", f"{namespace}/*"}
    admits = {
        name: not entries.isdisjoint(each) for name, each in allowed.items() if name != client
    }
    return {name for name in targets if admits.get(name, all(admits.values()))}
