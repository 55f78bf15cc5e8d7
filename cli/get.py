"""`covey get`."""

from typing import Annotated

from cyclopts import Parameter

from ..client import Client
from ..schemas import Node, Task
from ..schemas.api import PLURALS, is_namespaced
from ..schemas.kinds import Kind, Stored, to_document
from ..schemas.metadata import DEFAULT_NAMESPACE
from .connection import connect
from .exits import UsageError
from .formats import as_json, as_yaml
from .kinds import parse_kind
from .options import AllNamespaces, Namespace, Output, Region
from .tables import Surroundings, object_table
from .text import clean, warn


async def get(
    kind: str,
    name: str | None = None,
    /,
    *,
    service: str | None = None,
    node: str | None = None,
    selector: Annotated[list[str] | None, Parameter(name=["--selector", "-l"])] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    all_namespaces: AllNamespaces = False,
    output: Output = None,
    region: Region = None,
) -> None:
    """List objects, or show one.

    Parameters
    ----------
    kind
        services, tasks, nodes or deployments.
    name
        Show only this one.
    service
        Only those of this service.
    node
        Only the tasks on this node.
    selector
        Only those with these labels: k=v, k!=v, k or !k, joined by commas.
    """
    wanted = parse_kind(kind)
    if name is not None and (service or node or selector or all_namespaces):
        raise UsageError("--service, --node, -l and -A choose from a list; leave out the name")
    if service is not None and wanted is Node:
        raise UsageError("nodes belong to no service; `covey get tasks --service` shows its nodes")
    if node is not None and wanted is not Task:
        raise UsageError("--node applies only to tasks")
    scope = namespace if is_namespaced(wanted) and not all_namespaces else None
    async with connect(region) as client:
        objects: list[Stored]
        if name is not None:
            objects = [await client.get(wanted, name, namespace=namespace)]
        else:
            labels = ",".join(selector) if selector else None
            objects = await client.list(
                wanted, namespace=scope, service=service, node=node, selector=labels
            )
        if output in ("json", "yaml"):
            documents = list(map(to_document, objects))
            data = {"items": documents} if name is None else documents[0]
            print(as_json(data) if output == "json" else as_yaml(data))
        elif output == "name":
            for obj in objects:
                print(clean(obj.metadata.name))
        elif objects:
            around = await _surroundings(client, wanted)
            namespaces = all_namespaces and is_namespaced(wanted)
            print(object_table(objects, around, wide=output == "wide", namespaces=namespaces))
        else:
            warn(f"No {PLURALS[wanted]} found{f' in namespace {scope}' if scope else ''}.")


async def _surroundings(client: Client, kind: Kind) -> Surroundings:
    if kind is Task:
        return Surroundings(nodes=await client.list(Node))
    if kind is Node:
        return Surroundings(tasks=await client.list(Task))
    return Surroundings()
