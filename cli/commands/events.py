"""`covey events`."""

import json
from contextlib import aclosing
from typing import Annotated, Literal

from cyclopts import Parameter

from covey.cli.config import connect
from covey.cli.exits import UsageError
from covey.cli.kinds import parse_kind
from covey.cli.options import Region, whole_number
from covey.cli.output.events import event_line, warn_of_outage, warn_without_relay
from covey.cli.output.text import say, warn
from covey.schemas.base import to_data

_RECENT = 50


async def events(
    *,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"])] = False,
    after: str | None = None,
    tail: str | None = None,
    kind: Annotated[list[str] | None, Parameter(json_list=False)] = None,
    service: str | None = None,
    job: str | None = None,
    run: str | None = None,
    name: str | None = None,
    namespace: Annotated[str | None, Parameter(name=["--namespace", "-n"])] = None,
    output: Annotated[Literal["json", "wide"] | None, Parameter(name=["--output", "-o"])] = None,
    region: Region = None,
) -> None:
    """Print what has changed, or follow the changes.

    Args:
        follow: Keep printing events as they happen.
        after: Print every event since this position.
        tail: Start with this many recent events; by default 50.
        kind: Only those of this kind, such as tasks. May be repeated.
        service: Only those of this service, and of its tasks, deployments, runs and volumes.
        job: Only those of this job, and of its runs and their tasks.
        run: Only those of this run, and of its tasks.
        name: Only those of objects with this name.
        namespace: Only those in this namespace; by default in all.
        output: json prints a CloudEvent on each line. wide adds each event's position.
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
            job=job,
            run=run,
            name=name,
            on_outage=warn_of_outage,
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
                warn(f"To continue from here, use --after {last}")
    if last is None:
        warn("No events found.")
