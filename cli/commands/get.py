"""`covey get`."""

from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from covey.cli import options
from covey.cli.commands.token import list_tokens
from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.kinds import ENDPOINTS, TOKENS, naming_kinds, parse_kind
from covey.cli.options import AllNamespaces, AnyNamespace, Output
from covey.cli.output.formats import as_document
from covey.cli.output.job_rows import is_finished_work
from covey.cli.output.tables import endpoints_table, object_table, table_context, table_order
from covey.cli.output.text import clean, counted, no_leader, warn
from covey.cli.output.watch import watch_objects
from covey.cli.stack_lookup import namespace_of_stack
from covey.cli.task_lookup import find_named
from covey.client import Client, Invalid, NotFound
from covey.client.watch.filter import Scope
from covey.schemas import Config, Deployment, Job, Node, Run, Secret, Service, Stack, Task, Volume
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
_REPORTED_BY: dict[Kind, tuple[str, ...]] = {
    Task: ("dispatcher",),
    Node: ("dispatcher",),
    Run: ("dispatcher", "job-orchestrator"),
    Job: ("dispatcher", "job-orchestrator", "cron"),
}


@naming_kinds(each.plural for each in RESOURCES.values())
async def get(
    kind: str,
    name: str | None = None,
    /,
    *,
    service: str | None = None,
    job: str | None = None,
    run: str | None = None,
    node: str | None = None,
    selector: Annotated[list[str] | None, Parameter(name=["--selector", "-l"])] = None,
    namespace: AnyNamespace = None,
    all_namespaces: AllNamespaces = False,
    watch: Annotated[bool, Parameter(name=["--watch", "-w"])] = False,
    after: str | None = None,
    output: Output = None,
    region: options.Region = None,
) -> None:
    """List objects, or show one.

    Args:
        kind: {kinds}, or endpoints.
        name: Show only this one. For runs, it may also name a job or a service.
        service: Only those of this service.
        job: Only the runs or tasks of this job, or of this service's hooks and one-offs.
        run: Only the tasks of this run.
        node: Only the tasks or volumes on this node.
        selector: Only those with these labels: k=v, k!=v, k or !k, joined by commas.
        watch: Keep running, and print a row for each change.
        after: With --watch, start at this position of the event feed instead of listing first.
    """
    if after is not None and not watch:
        raise UsageError("--after resumes a watch; add -w")
    anywhere, namespace = namespace is None, DEFAULT_NAMESPACE if namespace is None else namespace
    labels = ",".join(selector) if selector else None
    if kind.lower() in ENDPOINTS:
        if watch:
            raise UsageError(
                "endpoints cannot be watched; watch their tasks with `covey get tasks -w`"
            )
        if node or job or run:
            raise UsageError(
                f"--{'node' if node else 'job' if job else 'run'} applies only to tasks"
            )
        scope = None if all_namespaces else namespace
        async with connect(region) as client:
            found = await client.endpoints(namespace=scope, service=service, selector=labels)
        _print_endpoints(found, name, scope, output)
        return
    if kind.lower() in TOKENS and not (name or service or job or run or node or selector or watch):
        await list_tokens(output=output, region=region)
        return
    wanted = parse_kind(kind, also=ENDPOINTS[:1])
    if name is not None and (service or node or selector or all_namespaces):
        raise UsageError("--service, --node, -l and -A filter a list; leave out the name")
    within = namespace if RESOURCES[wanted].namespaced and not all_namespaces else None
    chosen = Scope(name, within, service, labels, node, job, run)
    _check_filters(wanted, chosen)
    async with connect(region) as client:
        if wanted is Stack and anywhere:
            chosen = chosen._replace(namespace=name and await namespace_of_stack(client, name))
        if wanted is Run and name is not None:
            found = await find_named(client, namespace, name, (Run, Job, Service))
            chosen = chosen if isinstance(found, Run) else chosen._replace(name=None, job=name)
        if watch:
            await watch_objects(client, wanted, chosen, after, output)
        else:
            await _print_objects(client, wanted, chosen, output)


def _check_filters(kind: Kind, scope: Scope) -> None:
    if scope.name is not None and (scope.job or scope.run):
        raise UsageError("--job and --run filter a list; leave out the name")
    if scope.service is not None and kind not in (Service, Task, Deployment, Run, Volume):
        raise UsageError(
            _INSTEAD_OF_SERVICE.get(kind)
            or "--service applies only to services, tasks, deployments, runs and volumes"
        )
    if scope.node is not None and kind not in (Task, Volume):
        raise UsageError("--node applies only to tasks and volumes")
    if scope.job is not None and kind not in (Run, Task):
        raise UsageError("--job applies only to runs and tasks")
    if scope.run is not None and kind is not Task:
        raise UsageError("--run applies only to tasks")


async def _print_objects(client: Client, kind: Kind, scope: Scope, output: Output) -> None:
    name, namespace, service, selector, node, job, run = scope
    objects: list[Stored]
    if name is not None:
        objects = [await client.get(kind, name, namespace=namespace or DEFAULT_NAMESPACE)]
    else:
        objects = await client.list(
            kind,
            namespace=namespace,
            service=service,
            job=job,
            run=run,
            node=node,
            selector=selector,
        )
    if kind is Run:
        objects.sort(key=table_order)
    if output in ("json", "yaml"):
        documents = list(map(to_document, objects))
        print(as_document({"items": documents} if name is None else documents[0], output))
    elif output == "name":
        for obj in objects:
            print(clean(obj.metadata.name))
    else:
        shown = objects if name or job or run else [o for o in objects if not is_finished_work(o)]
        await _print_table(client, kind, shown, namespace, wide=output == "wide")
        if kind is Task and namespace and not objects:
            await _suggest_filter(client, namespace, scope)
        if hidden := len(objects) - len(shown):
            warn(f"Not shown: {counted(hidden, 'finished task')} of runs. Use --job or --run.")


async def _suggest_filter(client: Client, namespace: str, scope: Scope) -> None:
    """Say so if the name in a filter of tasks belongs with another flag."""
    if not (name := scope.run or scope.job or scope.service):
        return
    with suppress(NotFound, Invalid):
        found = await find_named(client, namespace, name, (Service, Job, Run))
        noun = type(found).__name__.lower()
        if name != getattr(scope, noun) and not (noun == "service" and scope.job):
            warn(f"{name} is a {noun}; use --{noun} {name}.")


async def _print_table(
    client: Client, kind: Kind, objects: list[Stored], namespace: str | None, *, wide: bool
) -> None:
    resource = RESOURCES[kind]
    if not objects:
        warn(f"No {resource.plural} found{f' in namespace {namespace}' if namespace else ''}.")
        return
    context, namespaces = await table_context(client, kind), resource.namespaced and not namespace
    print(object_table(objects, context, wide=wide, namespaces=namespaces))
    if sources := _REPORTED_BY.get(kind):
        leaders = await client.leaders()
        for absent in (each for each in sources if each not in leaders):
            warn(f"{no_leader(absent)} These states are the last that were reported.")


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
