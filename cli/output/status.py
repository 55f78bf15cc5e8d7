"""Fetching and printing what `covey status` shows.

Scripts call it in loops, so it works on plain JSON: loading the typed client would take longer
than all the rest. The client is loaded only when there is a failure to explain, and nothing here
loads the command line's parser.
"""

from __future__ import annotations

import json
import os
import ssl
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlencode, urlsplit

from covey.cli.config import Target, find_target
from covey.cli.exits import Exit
from covey.cli.output.formats import as_document
from covey.cli.output.text import (
    Row,
    age,
    clean,
    counted,
    last_contact,
    left_the_files,
    no_leader,
    service_label,
    table,
    time_until,
)

if TYPE_CHECKING:
    from covey.cli.options import Format

_QUICK_SECONDS = 2
_MOST_JOBS = 20
_JOB_RANKS = {"unknown": 1, "healthy": 2}


def show_status(
    service: str | None = None,
    namespace: str | None = None,
    output: Format | None = None,
    region: str | None = None,
) -> Exit:
    target = find_target(region)
    query = {"service": service, "namespace": namespace}
    report = _ask_quickly(target, query) or _ask_with_client(target, query)
    if text := _render(report, namespace, output):
        print(text)
    return Exit.YES if report["healthy"] else Exit.NO


def _ask_quickly(target: Target, query: dict[str, str | None]) -> dict[str, Any] | None:
    """None unless the request is a simple one and all goes well."""
    given = urlencode({name: value for name, value in query.items() if value is not None})
    has_proxy = any(name.lower().endswith("_proxy") for name in os.environ)
    try:
        url = urlsplit(target.url)
        direct = url.hostname and (url.hostname == "127.0.0.1" or not has_proxy)
        if url.scheme not in ("http", "https") or not direct:
            return None
        with closing(_connection(url, target.ca_file)) as connection:
            headers = {"Authorization": f"Bearer {target.token}"}
            connection.request("GET", f"{url.path.rstrip('/')}/v1/status?{given}", headers=headers)
            report = json.load(connection.getresponse())
        return report if {"healthy", "controllers", "items"} <= set(report) else None
    except (OSError, HTTPException, OverflowError, TypeError, ValueError):
        return None


def _connection(url: SplitResult, ca_file: str | None) -> HTTPConnection:
    if url.scheme == "http":
        return HTTPConnection(url.netloc, timeout=_QUICK_SECONDS)
    trust = ssl.create_default_context(cafile=ca_file or os.environ.get("COVEY_CA_FILE") or None)
    return HTTPSConnection(url.netloc, timeout=_QUICK_SECONDS, context=trust)


def _ask_with_client(target: Target, query: dict[str, str | None]) -> dict[str, Any]:
    import asyncio

    from covey.client import Client
    from covey.schemas.base import to_data
    from covey.schemas.objects.kinds import to_document

    async def ask() -> dict[str, Any]:
        async with Client(*target) as client:
            report = await client.status(query["service"], namespace=query["namespace"])
        return to_data(report) | {"items": list(map(to_document, report.items))}

    return asyncio.run(ask())


def _render(report: dict[str, Any], namespace: str | None, output: Format | None) -> str:
    if output in ("json", "yaml"):
        return as_document(report, output)
    jobs: list[dict[str, Any]] = report.get("jobs", [])
    if output == "name":
        named = [*(item["metadata"] for item in report["items"]), *jobs]
        return "\n".join(clean(each["name"]) for each in named)
    rows = [_row(item, wide=output == "wide") for item in report["items"]]
    alarms = report.get("alarms", ())
    lines = [_table(rows)] if rows else []
    if jobs:
        lines += [*([""] if rows else []), *_job_lines(jobs, wide=output == "wide")]
    if not lines and not any(alarm["type"] == "other-store" for alarm in alarms):
        lines.append(f"No services in namespace {namespace}." if namespace else "No services.")
    lines += (clean(alarm["message"]) for alarm in alarms)
    lines += [note for item in report["items"] for note in _partition_notes(item)]
    lines += map(_unpruned, report.get("unpruned", ()))
    lines += [no_leader(each["name"]) for each in report["controllers"] if not each["hasLeader"]]
    lines += map(_unreachable, report.get("unreachable", ()))
    return "\n".join(lines)


def _table(rows: list[Row]) -> str:
    return table(list(rows[0]), (list(row.values()) for row in rows))


def _job_lines(jobs: list[dict[str, Any]], *, wide: bool) -> Iterator[str]:
    """Those that need attention come first, so that a long list can be cut."""
    jobs = sorted(jobs, key=lambda job: (_JOB_RANKS.get(job["health"], 0), not job["active"]))
    shown = len(jobs) if wide else _MOST_JOBS
    yield _table(list(map(_job_row, jobs[:shown])))
    if rest := Counter(job["health"] for job in jobs[shown:]):
        counts = ", ".join(f"{count} {health}" for health, count in rest.items())
        yield clean(f"And {counted(rest.total(), 'more job')}: {counts}. Use -o wide to list all.")


def _job_row(job: dict[str, Any]) -> Row:
    last: dict[str, Any] = job["lastRun"] or {}
    return {
        "JOB": service_label(job["namespace"], job["name"]),
        "HEALTH": job["health"],
        "ACTIVE": job["active"],
        "LAST-RUN": last.get("state"),
        "ENDED": age(_time(last.get("finishedAt"))),
        "NEXT": "paused" if job["paused"] else time_until(_time(job["nextFiring"])),
        "REASON": job["reason"],
    }


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _unpruned(stack: dict[str, Any]) -> str:
    members = [f"{each['kind'].lower()} {each['name']}" for each in stack["spec"]["left"]]
    return clean(left_the_files(stack["metadata"]["name"], stack["metadata"]["namespace"], members))


def _unreachable(region: dict[str, Any]) -> str:
    contact = region["status"]
    heard = _time(contact.get("lastHeard"))
    name = region["metadata"]["name"]
    return clean(f"Region {name} is unreachable, {last_contact(heard, contact['reason'])}.")


def _partition_notes(service: dict[str, Any]) -> Iterator[str]:
    """Below the table, so that its columns stay the same. A healthy service can have them too."""
    metadata, state = service["metadata"], service["status"]
    label = clean(service_label(metadata["namespace"], metadata["name"]))
    if lost := state["lost"]:
        yield f"{label}: {counted(lost, 'slot')} lost, on a node that is down."
    if contested := state["contested"]:
        yield (
            f"{label}: {counted(contested, 'slot')} contested: "
            "a lost task may still be running beside its replacement."
        )


def _row(service: dict[str, Any], *, wide: bool) -> Row:
    metadata, state = service["metadata"], service["status"]
    counts = ("running", "pending", "lost", "contested") if wide else ()
    return {
        "SERVICE": service_label(metadata["namespace"], metadata["name"]),
        "HEALTH": state["health"],
        "READY": f"{state['ready']}/{state['desired']}",
        "UP-TO-DATE": state["upToDate"],
        **{count.upper(): state[count] for count in counts},
        "VERSION": service["rollout"]["version"],
        "RESTARTS": state["restarts"],
        "REASON": state["reason"],
    }
