"""The HTTP API as typed, async calls."""

import builtins
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Generic, Self, cast
from urllib.parse import quote

from ..schemas import Availability, Manifest, Node, Service, Task
from ..schemas.api import (
    MAX_WAIT_SECONDS,
    PLURALS,
    Applied,
    ApplyAnswer,
    AvailabilityRequest,
    Collected,
    Explanation,
    JoinTokenAnswer,
    RegionStatus,
    is_namespaced,
)
from ..schemas.base import model, to_data
from ..schemas.kinds import Kind, S
from ..schemas.metadata import DEFAULT_NAMESPACE
from ..schemas.protocol import LogPage
from ..schemas.wording import quoted
from .errors import ClientError, Invalid
from .transport import Transport


@model
class _Items(Generic[S]):
    items: list[S]


class Client:
    """Use it with `async with`, or `close` it. No call is retried, and each has a timeout."""

    def __init__(self, url: str, token: str, *, timeout: float = 20) -> None:
        self._transport = Transport(url, token, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def apply(self, manifests: Iterable[Manifest | Mapping[str, Any]]) -> list[Applied]:
        """Store all of the manifests or none. It does not wait for their deployments."""
        items = [to_data(each) if isinstance(each, Manifest) else dict(each) for each in manifests]
        body = {"items": items}
        answer = await self._transport.request(ApplyAnswer, "POST", "/v1/apply", body=body)
        return list(answer.items)

    async def scale(
        self, service: str, replicas: int, *, namespace: str = DEFAULT_NAMESPACE
    ) -> Service:
        path = f"{_path(Service, namespace, service)}/scale"
        return await self._transport.request(Service, "PUT", path, body={"replicas": replicas})

    async def delete(self, kind: type[S], name: str, *, namespace: str = DEFAULT_NAMESPACE) -> S:
        """Delete a service or a node, and return it as it was. Its tasks end afterwards."""
        return await self._transport.request(kind, "DELETE", _path(kind, namespace, name))

    async def get(self, kind: type[S], name: str, *, namespace: str = DEFAULT_NAMESPACE) -> S:
        return await self._transport.request(kind, "GET", _path(kind, namespace, name))

    async def changed(self, obj: S, *, wait: float = 30) -> S:
        """The object as soon as it differs from `obj`, or as it is after `wait` seconds.

        Raises `NotFound` once it is deleted. It may return a newer object of the same name, which
        has another `metadata.uid`.
        """
        kind, metadata = type(obj), obj.metadata
        path = _path(kind, metadata.namespace or DEFAULT_NAMESPACE, metadata.name)
        query = {"after": metadata.revision, "wait": wait}
        return await self._transport.request(kind, "GET", path, query=query, held=wait)

    async def list(
        self,
        kind: type[S],
        *,
        namespace: str | None = None,
        service: str | None = None,
        selector: str | None = None,
        node: str | None = None,
        live: bool | None = None,
        finished: bool | None = None,
        surge: bool | None = None,
        gave_up: bool | None = None,
    ) -> builtins.list[S]:
        """All that match, as of one moment; by default in every namespace.

        `selector` is over labels, as in `team=shop,tier!=db`. `node` and the rest apply to
        tasks; `live` ones are neither finished nor lost.
        """
        query = {"namespace": namespace, "service": service, "selector": selector}
        query |= {"node": node, "live": live, "finished": finished}
        query |= {"surge": surge, "gaveUp": gave_up}
        shape: type[_Items[S]] = cast("Any", _Items)[kind]
        answer = await self._transport.request(shape, "GET", f"/v1/{_plural(kind)}", query=query)
        return answer.items

    async def logs(
        self,
        task: str,
        *,
        namespace: str = DEFAULT_NAMESPACE,
        cursor: str | None = None,
        tail: int | None = None,
    ) -> LogPage:
        """One page of a task's output. Pass its `cursor` to get what follows."""
        path, query = f"{_path(Task, namespace, task)}/logs", {"cursor": cursor, "tail": tail}
        return await self._transport.request(LogPage, "GET", path, query=query)

    async def status(
        self, service: str | None = None, *, namespace: str | None = None
    ) -> RegionStatus:
        query = {"service": service, "namespace": namespace}
        return await self._transport.request(RegionStatus, "GET", "/v1/status", query=query)

    async def why(self, service: str, *, namespace: str = DEFAULT_NAMESPACE) -> Explanation:
        path = f"{_path(Service, namespace, service)}/why"
        return await self._transport.request(Explanation, "GET", path)

    async def collect_garbage(self) -> Collected:
        """Have the reaper delete all the history that it can, and wait until it has."""
        return await self._transport.request(Collected, "POST", "/v1/gc", held=MAX_WAIT_SECONDS)

    async def set_availability(
        self, node: str, availability: Availability, *, deadline: timedelta | None = None
    ) -> Node:
        """Cordon, uncordon or drain a node. It does not wait for a drain."""
        path = f"{_path(Node, '', node)}/availability"
        body = to_data(AvailabilityRequest(availability=availability, deadline=deadline))
        return await self._transport.request(Node, "PUT", path, body=body)

    async def label_node(self, node: str, labels: Mapping[str, str | None]) -> Node:
        """Set labels, and remove those given as None. Others stay."""
        path = f"{_path(Node, '', node)}/labels"
        return await self._transport.request(Node, "PATCH", path, body={"labels": dict(labels)})

    async def join_token(self) -> str:
        return (await self._transport.request(JoinTokenAnswer, "GET", "/v1/join-token")).token


def _plural(kind: Kind) -> str:
    if kind not in PLURALS:
        raise ClientError(f"the API does not serve {kind.__name__} objects")
    return PLURALS[kind]


def _path(kind: Kind, namespace: str, name: str) -> str:
    scope = f"/namespaces/{_segment(namespace)}" if is_namespaced(kind) else ""
    return f"/v1{scope}/{_plural(kind)}/{_segment(name)}"


def _segment(name: str) -> str:
    # Escaping is not enough: these would make the URL that of another route.
    if "/" in name or not name.strip("."):
        raise Invalid(f"{quoted(name)} is not a valid name", 400)
    return quote(name, safe="", errors="replace")
