"""`covey get`."""

from typing import Annotated

from cyclopts import Parameter

from covey.cli import options
from covey.cli.commands.token import list_tokens
from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.kinds import ENDPOINTS, TOKENS, naming_kinds, parse_kind
from covey.cli.options import AllNamespaces, Namespace, Output
from covey.cli.output.formats import as_document
from covey.cli.output.tables import endpoints_table, object_table, table_context
from covey.cli.output.text import clean, no_leader, warn
from covey.cli.output.watch import watch_objects
from covey.client import NotFound
from covey.client.watch.filter import Scope
from covey.schemas import Config, Deployment, Node, Secret, Service, Task, Volume
from covey.schemas.api.endpoints import Endpoints
from covey.schemas.base import API_VERSION, to_data
from covey.schemas.errors import quoted
from covey.schemas.objects.kinds import RESOURCES, Kind, Stored, to_document
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.region import Region

_INSTEAD_OF_SERVICE: dict[Kind, str] = {
    Node: "nodes belong to no service; `covey get tasks --service` shows its nodes",
    Secret: "`covey describe service SERVICE` shows the secrets it uses",
    Config: "`covey describe service SERVICE` shows the configs it uses",
    Region: "`covey rollout status SERVICE --detach` shows a service's regions",
}


@naming_kinds(each.plural for each in RESOURCES.values())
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
    watch: Annotated[bool, Parameter(name=["--watch", "-w"])] = False,
    after: str | None = None,
    output: Output = None,
    region: options.Region = None,
) -> None:
    """List objects, or show one.

    Args:
        kind: {kinds}, or endpoints.
        name: Show only this one.
        service: Only those of this service.
        node: Only the tasks or volumes on this node.
        selector: Only those with these labels: k=v, k!=v, k or !k, joined by commas.
        watch: Keep running, and print a row for each change.
        after: With --watch, start at this position of the event feed instead of listing first.
    """
    if after is not None and not watch:
        raise UsageError("--after resumes a watch; add -w")
    labels = ",".join(selector) if selector else None
    if kind.lower() in ENDPOINTS:
        if watch:
            raise UsageError(
                "endpoints cannot be watched; watch their tasks with `covey get tasks -w`"
            )
        if node is not None:
            raise UsageError("--node applies only to tasks")
        scope = None if all_namespaces else namespace
        async with connect(region) as client:
            found = await client.endpoints(namespace=scope, service=service, selector=labels)
        _print_endpoints(found, name, scope, output)
        return
    if kind.lower() in TOKENS and not (name or service or node or selector or watch):
        await list_tokens(output=output, region=region)
        return
    wanted = parse_kind(kind, also=ENDPOINTS[:1])
    if name is not None and (service or node or selector or all_namespaces):
        raise UsageError("--service, --node, -l and -A filter a list; leave out the name")
    resource = RESOURCES[wanted]
    if service is not None and wanted not in (Service, Task, Deployment, Volume):
        raise UsageError(
            _INSTEAD_OF_SERVICE.get(wanted)
            or "--service applies only to services, tasks, deployments and volumes"
        )
    if node is not None and wanted not in (Task, Volume):
        raise UsageError("--node applies only to tasks and volumes")
    scope = namespace if resource.namespaced and not all_namespaces else None
    async with connect(region) as client:
        if watch:
            chosen = Scope(name, scope, service, labels, node)
            await watch_objects(client, wanted, chosen, after, output)
            return
        objects: list[Stored]
        if name is not None:
            objects = [await client.get(wanted, name, namespace=namespace)]
        else:
            objects = await client.list(
                wanted, namespace=scope, service=service, node=node, selector=labels
            )
        if output in ("json", "yaml"):
            documents = list(map(to_document, objects))
            data = {"items": documents} if name is None else documents[0]
            print(as_document(data, output))
        elif output == "name":
            for obj in objects:
                print(clean(obj.metadata.name))
        elif objects:
            context = await table_context(client, wanted)
            namespaces = all_namespaces and resource.namespaced
            print(object_table(objects, context, wide=output == "wide", namespaces=namespaces))
            if wanted in (Task, Node) and "dispatcher" not in await client.leaders():
                warn(f"{no_leader('dispatcher')} These states are the last that were reported.")
        else:
            warn(f"No {resource.plural} found{f' in namespace {scope}' if scope else ''}.")


def _print_endpoints(
    found: list[Endpoints], name: str | None, scope: str | None, output: Output
) -> None:
    """Several services may have an endpoint of one name; then even a name gives a list."""
    found = [each for each in found if name in (None, each.metadata.name)]
    where = f" in namespace {scope}" if scope else ""
    if name is not None and not found:
        raise NotFound(f"there is no endpoint {quoted(name)}{where}", 404)
    if output in ("json", "yaml"):
        heading = {"apiVersion": API_VERSION, "kind": "Endpoints"}
        documents = [heading | to_data(each) for each in found]
        single = name is not None and len(found) == 1
        print(as_document(documents[0] if single else {"items": documents}, output))
    elif output == "name":
        for each in found:
            print(clean(each.metadata.name))
    elif found:
        print(endpoints_table(found, namespaces=scope is None))
    else:
        warn(f"No endpoints found{where}.")
