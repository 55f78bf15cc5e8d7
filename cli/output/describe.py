"""One object in detail, as `covey describe` prints it."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from shlex import join

from covey.cli.output.addresses import node_network, service_network, task_network
from covey.cli.output.deployments import canaries, hook_outcome
from covey.cli.output.describe_jobs import describe_job, describe_run, recent_runs
from covey.cli.output.describe_stacks import describe_stack
from covey.cli.output.formats import as_yaml
from covey.cli.output.sections import dependencies, fact_list, listing, section, spec_section, when
from covey.cli.output.tables import (
    TableContext,
    readiness,
    region_states,
    staging,
    task_state,
    volume_directory,
)
from covey.cli.output.tasks import template_facts, timeline
from covey.cli.output.text import clean, counted, local_time, pairs, table
from covey.cli.wait.last_lines import crashed, output_of
from covey.client import Client
from covey.schemas import (
    Config,
    Deployment,
    Job,
    Node,
    Run,
    Secret,
    Service,
    Stack,
    Task,
    TaskTemplate,
    Volume,
)
from covey.schemas.api.secrets import ContentUser
from covey.schemas.base import adapter
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.metadata import DEFAULT_NAMESPACE
from covey.schemas.objects.region import Region


async def description(client: Client, obj: Stored) -> str:
    name, namespace = obj.metadata.name, obj.metadata.namespace or DEFAULT_NAMESPACE
    match obj:
        case Service():
            sections = await _service(client, obj)
        case Job():
            sections = await describe_job(client, obj)
        case Run():
            sections = await describe_run(client, obj)
        case Task():
            context = TableContext(nodes=await client.list(Node))
            sections = _task(obj, context, await client.template_of(obj))
            unready = obj.wanted and obj.status.started_at and not obj.status.ready
            if crashed(obj) or unready or obj.status.rejected:
                sections.append((await output_of(client, namespace, name)).lstrip())
        case Node():
            sections = _node(
                obj, await client.list(Task, node=name), await node_network(client, obj)
            )
        case Region():
            sections = _region(obj)
        case Secret() | Config():
            users = await client.users_of(type(obj), name, namespace=namespace)
            sections = _secret_or_config(obj, users)
        case Stack():
            sections = await describe_stack(client, obj)
        case Volume():
            sections = _volume(obj)
        case Deployment():
            runs = await client.list(Run, namespace=namespace, job=obj.spec.service)
            hook = next((run for run in runs if run.metadata.name == obj.spec.hook), None)
            sections = _deployment(obj, hook)
            if failed := obj.status.failed_task:
                sections.append((await output_of(client, namespace, failed)).lstrip())
        case _:
            sections = _any_object(obj)
    return "\n\n".join(filter(None, sections))


async def _service(client: Client, service: Service) -> list[str]:
    metadata, status = service.metadata, service.status
    tasks = await client.list(Task, namespace=metadata.namespace, service=metadata.name)
    deployments = await client.list(Deployment, namespace=metadata.namespace, service=metadata.name)
    nodes = await client.list(Node)
    context = TableContext(nodes)
    versions = await client.history(
        metadata.name, namespace=metadata.namespace or DEFAULT_NAMESPACE
    )
    pins = next((each.images for each in versions if each.version == service.rollout.version), None)
    hook = service.spec.update.before
    looping = f", {counted(status.crash_looping, 'slot')} crash looping"
    facts = {
        "Health": status.health,
        "Since": when(status.since),
        "Reason": status.reason,
        "Replicas": f"{status.desired} desired, {status.running} running, {status.ready} ready, "
        f"{status.up_to_date} up to date, {status.pending} pending, {status.lost} lost, "
        f"{status.contested} contested",
        "Restarts": f"{status.restarts}{looping if status.crash_looping else ''}",
        "Version": service.rollout.version,
        "Depends on": dependencies(service.spec.depends_on),
        "Hook": hook and join(hook.command),
        **await service_network(client, service, tasks, nodes),
        **template_facts(service.spec.task, pins),
    }
    own = [each for each in deployments if each.metadata.owner_uid == metadata.uid]
    return [
        fact_list(service, facts),
        spec_section(service.spec),
        listing("Deployments", own, context),
        await recent_runs(client, service),
        listing("Tasks", tasks, context),
    ]


def _task(task: Task, context: TableContext, template: TaskTemplate) -> list[str]:
    spec, status = task.spec, task.status
    facts = {
        task.metadata.owner.kind if task.metadata.owner else "Service": spec.service,
        "On behalf of": spec.attempt and spec.attempt.job,
        "Slot": spec.slot,
        "Earlier starts": spec.attempt and spec.attempt.starts,
        "Version": spec.version,
        "Epoch": spec.epoch,
        "Desired": spec.desired,
        "Surge": "yes" if spec.surge and not task.staged else None,
        "Staged": staging(task),
        "Gave up": "yes" if spec.gave_up else None,
        "State": task_state(task),
        "Ready": readiness(task),
        "Reason": status.reason,
        "Node": task.node or spec.node,
        "Ports": pairs(context.addresses(task)),
        **task_network(task),
        **template_facts(template, status.images),
        "Pid": status.pid,
        "Rejected edit": status.rejected
        and f"version {status.rejected.version}: {status.rejected.reason}",
        "Exit code": status.exit_code,
        "Restarts": spec.restarts and spec.restarts.attempts,
        "Last failure": spec.restarts and spec.restarts.last_failure,
    }
    events = [(_clock(at), event) for at, event in timeline(task)]
    return [
        fact_list(task, facts),
        section("Timeline", table(("TIME", "EVENT"), events)),
    ]


def _node(node: Node, tasks: Sequence[Task], network: Mapping[str, object]) -> list[str]:
    status, context = node.status, TableContext([node], tasks)
    reserved = context.reserved(node)
    facts = {
        "State": status.state,
        "Since": when(status.since),
        "Presumed up": "yes: all nodes are silent, so the fault may be the control plane's"
        if status.presumed_up
        else None,
        "Last heard": when(status.last_heard),
        "Availability": node.spec.availability,
        "Drain deadline": node.spec.drain_by and local_time(node.spec.drain_by),
        "Address": status.address,
        **network,
        "Platform": f"{status.os}/{status.arch}",
        "Drivers": ", ".join(status.drivers) or "none",
        "Allows": _permissions(status.allows) or "no privileged features",
        "Process limits": "enforced" if status.enforces_limits else "not enforced",
        "Read-only volumes": f"{'' if status.enforces_read_only else 'not '}enforced for processes",
        "CPU": f"{reserved['cpu']} reserved",
        "Memory": f"{reserved['memory']} reserved",
        "Disk": f"{reserved['disk']} reserved",
    }
    conditions = (f"{each.type}: {each.message}" for each in status.conditions)
    missing = (f"{driver}: {problem}" for driver, problem in sorted(status.driver_problems.items()))
    return [
        fact_list(node, facts),
        section("Conditions", "\n".join(map(clean, conditions))),
        section("Missing drivers", "\n".join(map(clean, missing))),
        listing("Tasks", context.holders(node), context, namespaces=True),
    ]


def _permissions(allows: Sequence[str]) -> str:
    """Each once, with the namespaces that it is limited to."""
    scopes: dict[str, list[str]] = {}
    for permission, _, namespace in sorted(each.partition(":") for each in allows):
        scopes.setdefault(permission, []).append(namespace)
    return ", ".join(
        permission if "" in namespaces else f"{permission} (only for {', '.join(namespaces)})"
        for permission, namespaces in scopes.items()
    )


def _deployment(deployment: Deployment, hook: Run | None) -> list[str]:
    spec, status = deployment.spec, deployment.status
    facts = {
        "Service": spec.service,
        "Version": spec.version,
        "Last good version": spec.last_good,
        "Rollback to": spec.rollback_to and f"version {spec.rollback_to}",
        "State": status.state,
        "Untried": "yes: it ran no tasks, so it is not used for rollbacks"
        if status.untried
        else None,
        "Paused": "yes" if spec.paused and not status.state.finished else None,
        "Canaries": f"{spec.canaries}, {canaries(deployment)}" if spec.canaries else None,
        "Regions": region_states(deployment),
        "Reason": status.reason,
        "Applied with": ", ".join(spec.awaits),
        "Hook": spec.hook
        and hook_outcome(spec.hook, hook and hook.status.state, deployment.status.state),
        "Rolled back by": status.rolled_back_by,
        "Last progress": when(status.progress_at),
        "Finished": when(status.finished_at),
        "Failed task": status.failed_task,
    }
    asked = [(_clock(each.at), each.by, each.verb) for each in spec.requests]
    return [
        fact_list(deployment, facts),
        section("Requests", table(("TIME", "BY", "REQUEST"), asked) if asked else None),
    ]


def _region(region: Region) -> list[str]:
    contact = region.status
    silence = {"Reason": contact.reason, "Last heard": when(contact.last_heard) or "never"}
    facts = {
        "State": "reachable" if contact.reachable else "unreachable",
        **({} if contact.reachable else silence),
        "Address": region.spec.address,
        "Public key": region.spec.public_key,
    }
    return [fact_list(region, facts)]


def _secret_or_config(obj: Secret | Config, users: Sequence[ContentUser]) -> list[str]:
    facts = {
        "Changed": when(obj.spec.updated_at),
        "Generation": obj.metadata.generation,
        "Revision": obj.spec.revision,
        "Used by": None if users else "no service",
    }
    rows = [(user.name, "earlier" if user.behind else "current", user.behind) for user in users]
    used_by = table(("SERVICE", "VALUE", "REASON"), rows) if rows else None
    return [fact_list(obj, facts), section("Used by", used_by)]


_SHARED = {
    "home": "yes: the namespace's services and jobs that use it run on its node",
    "node": "yes: among the global services and jobs on its node",
}


def _volume(volume: Volume) -> list[str]:
    spec = volume.spec
    facts = {
        "Service": spec.service or None,
        "Slot": spec.slot,
        "Volume": spec.name,
        "Shared": spec.shared and _SHARED[spec.shared],
        "Node": spec.node,
        "Recovered": "yes: from its node, after a restore or failover" if spec.recovered else None,
        "Directory": f"{volume_directory(volume)}, under the agent's directory",
    }
    return [fact_list(volume, facts)]


def _any_object(obj: Stored) -> list[str]:
    """For a kind with no form of its own: its identity, and then each part as YAML."""
    metadata, owner = obj.metadata, obj.metadata.owner
    facts = {"Generation": metadata.generation, "Owner": owner and f"{owner.kind}/{owner.name}"}
    parts = adapter(type(obj)).dump_python(obj, mode="json", exclude_none=True)
    del parts["metadata"]
    sections = (section(name.capitalize(), as_yaml(part)) for name, part in parts.items() if part)
    return [fact_list(obj, facts), *sections]


def _clock(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S}.{at.microsecond // 1000:03}"
