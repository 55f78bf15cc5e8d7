"""`covey events`."""

import json
from contextlib import aclosing
from typing import Annotated, Literal

from cyclopts import Parameter

from covey.cli import options
from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.kinds import parse_kind
from covey.cli.options import whole_number
from covey.cli.output.tables import node_state, task_state
from covey.cli.output.text import clean, no_leader, say, service_label, warn
from covey.client import Client, Unavailable
from covey.client.watch.filter import object_of
from covey.schemas import Deployment, Node, Service, Task, Volume
from covey.schemas.api.events import RESET, Event
from covey.schemas.base import to_data
from covey.schemas.objects.kinds import Stored
from covey.schemas.objects.region import Region

_RECENT = 50


async def events(
    *,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"])] = False,
    after: str | None = None,
    tail: str | None = None,
    kind: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    service: str | None = None,
    name: str | None = None,
    namespace: Annotated[str | None, Parameter(name=["--namespace", "-n"])] = None,
    output: Annotated[Literal["json", "wide"] | None, Parameter(name=["--output", "-o"])] = None,
    region: options.Region = None,
) -> None:
    """Print what has changed, or follow the changes.

    Parameters
    ----------
    follow
        Go on printing events as they happen.
    after
        Print every event since this position.
    tail
        Start with this many recent events; by default 50.
    kind
        Only those of this kind, such as tasks. May be repeated.
    service
        Only those of this service, and of its tasks, deployments and volumes.
    name
        Only those of objects with this name.
    namespace
        Only those in this namespace; by default in all.
    output
        json prints a CloudEvent on each line. wide adds each event's position.
    """
    if after is not None and tail is not None:
        raise UsageError("give --after or --tail, not both")
    count = _RECENT if tail is None else whole_number("--tail", tail)
    kinds = [parse_kind(word) for word in kind or ()]
    last = None
    async with connect(region) as client:
        await warn_without_relay(client)
        feed = client.events(
            after=after,
            recent=count if after is None else None,
            follow=follow,
            kind=kinds,
            namespace=namespace,
            service=service,
            name=name,
            on_outage=tell_outage,
        )
        try:
            async with aclosing(feed):
                async for event in feed:
                    if output == "json":
                        print(json.dumps(to_data(event)), flush=True)
                    else:
                        say(f"{event.sequence}  " * (output == "wide") + event_line(event))
                    last = event.sequence
        finally:
            if last and output is None:
                warn(f"To go on from here, use --after {last}")
    if last is None:
        warn("No events found.")


async def warn_without_relay(client: Client) -> None:
    try:
        leaders = await client.leaders()
    except Unavailable:
        return  # The feed can be read without Redis.
    if "relay" not in leaders:
        warn(f"{no_leader('relay')} Changes will show once it has one.")


def tell_outage(outage: Unavailable | None) -> None:
    warn(f"{outage}; trying again" if outage else "Connected again.")


def event_line(event: Event) -> str:
    time = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}" if event.time else "-"
    if event.type == RESET:
        return clean(
            f"{time}  feed        reset    {event.data.get('message')}; a snapshot follows"
        )
    _, kind, verb = event.type.split(".")
    namespace, _, name = (event.subject or "").rpartition("/")
    label = service_label(namespace, name) if namespace else name
    summary = ""
    if verb != "deleted" and not event.truncated:
        obj = object_of(event, parse_kind(kind))
        summary = _summary(obj) + _author(obj)
    return clean(f"{time}  {kind:10}  {verb}  {label:20}  {summary}".rstrip())


def _author(obj: Stored) -> str:
    """An event may be of the status alone, so this never says that the event was their doing."""
    by = obj.metadata.changed_by
    if not isinstance(obj, Deployment):
        return f"  (last edit by {by})" if by else ""
    notes = [f"begun by {by}"] if by else []
    notes += (f"{asked.verb} by {asked.by}" for asked in obj.spec.requests[-1:])
    return f"  ({', '.join(notes)})" if notes else ""


def _summary(obj: Stored) -> str:
    match obj:
        case Service(status=status):
            counts = f"{status.ready}/{status.desired} ready"
            state = f"{status.health}, {counts}, version {obj.rollout.version}"
            return _because(state, status.reason)
        case Task(spec=spec, status=status):
            state = task_state(obj) + (f" on {obj.node}" if obj.node else "")
            state += ", ready" if obj.serving else ""
            state += f", desired {spec.desired}" if spec.desired != "running" else ""
            return _because(state, status.reason or spec.retired_because)
        case Deployment(spec=spec, status=status):
            paused = ", paused" if spec.paused and not status.state.finished else ""
            return _because(f"{status.state}{paused}, version {spec.version}", status.reason)
        case Node():
            return f"{node_state(obj)}, {obj.spec.availability}"
        case Region(status=status):
            return "reachable" if status.reachable else _because("unreachable", status.reason)
        case Volume():
            return f"on {obj.spec.node}"
        case _:
            return f"generation {obj.metadata.generation}" if obj.metadata.generation else ""


def _because(state: str, reason: str | None) -> str:
    return f"{state}: {reason}" if reason else state
