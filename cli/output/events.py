"""Events as lines, and warnings about the feed that they come from."""

from covey.cli.output.job_rows import when_it_runs
from covey.cli.output.tables import node_state, task_state
from covey.cli.output.text import clean, no_leader, service_label, warn, with_reason
from covey.client import Client, Unavailable
from covey.client.watch.filter import object_of
from covey.schemas import (
    Deployment,
    Job,
    Node,
    NodeSubnet,
    Run,
    Service,
    ServiceAddress,
    Task,
    Volume,
)
from covey.schemas.api.events import RESET, Event
from covey.schemas.objects.kinds import RESOURCES, Stored
from covey.schemas.objects.region import Region


async def warn_without_relay(client: Client) -> None:
    try:
        leaders = await client.leaders()
    except Unavailable:
        return  # The feed can be read without Redis.
    if "relay" not in leaders:
        warn(f"{no_leader('relay')} Changes will show once it has one.")


def warn_of_outage(outage: Unavailable | None) -> None:
    warn(f"{outage}; trying again" if outage else "Connected again.")


def event_line(event: Event) -> str:
    time = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}" if event.time else "-"
    if event.type == RESET:
        return clean(
            f"{time}  feed        reset    {event.data.get('message')}; a snapshot follows"
        )
    _, kind, verb = event.type.split(".")
    namespace, _, name = (event.subject or "").rpartition("/")
    label = service_label(namespace, name)
    summary = ""
    # A later API can send kinds that this build does not know.
    known = next((each for each in RESOURCES if each.__name__.lower() == kind), None)
    if known and verb != "deleted" and not event.truncated:
        obj = object_of(event, known)
        summary = _summary(obj) + _author(obj)
    return clean(f"{time}  {kind:10}  {verb}  {label:20}  {summary}".rstrip())


def _author(obj: Stored) -> str:
    """An event may be of the status alone, so this never says that the event was their doing."""
    by = obj.metadata.changed_by
    if not isinstance(obj, Deployment | Run):
        return f"  (last edit by {by})" if by else ""
    notes = [f"begun by {by}"] if by else []
    if isinstance(obj, Deployment):
        notes += (f"{asked.verb} by {asked.by}" for asked in obj.spec.requests[-1:])
    elif obj.spec.cancelled_by:
        notes.append(f"cancel by {obj.spec.cancelled_by}")
    return f"  ({', '.join(notes)})" if notes else ""


def _summary(obj: Stored) -> str:
    match obj:
        case Service(status=status):
            counts = f"{status.ready}/{status.desired} ready"
            state = f"{status.health}, {counts}, version {obj.rollout.version}"
            return with_reason(state, status.reason)
        case Task(spec=spec, status=status):
            state = task_state(obj) + (f" on {obj.node}" if obj.node else "")
            state += ", ready" if obj.serving and not spec.attempt else ""
            state += f", desired {spec.desired}" if spec.desired != "running" else ""
            return with_reason(state, status.reason or spec.retired_because)
        case Deployment(spec=spec, status=status):
            paused = ", paused" if spec.paused and not status.state.finished else ""
            return with_reason(f"{status.state}{paused}, version {spec.version}", status.reason)
        case Job(status=status):
            parts = ["paused" if obj.control.paused else when_it_runs(obj.spec)]
            parts += [f"{status.active} active"] if status.active else []
            parts += [f"last run {status.last_run.state}"] if status.last_run else []
            return ", ".join(parts)
        case Run(spec=spec, status=status):
            done = f", {status.succeeded}/{status.total} succeeded" if status.total > 1 else ""
            return with_reason(f"{status.state}, {spec.trigger}{done}", status.reason)
        case Node():
            return f"{node_state(obj)}, {obj.spec.availability}"
        case Region(status=status):
            return "reachable" if status.reachable else with_reason("unreachable", status.reason)
        case Volume():
            return f"on {obj.spec.node}"
        case ServiceAddress():
            return obj.spec.address
        case NodeSubnet():
            return obj.spec.subnet
        case _:
            return f"generation {obj.metadata.generation}" if obj.metadata.generation else ""
