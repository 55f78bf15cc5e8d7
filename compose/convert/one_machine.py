"""Notices for what a file may assume of Docker on one machine, and a cluster does not give."""

import os
import re
from contextlib import suppress

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.draft import Draft
from covey.compose.convert.networks import on_host_network
from covey.compose.convert.setting import Setting, spelt
from covey.schemas.objects.secrets import MAX_VALUE_BYTES

_EVERY_NODE_HAS = re.compile(r"/(?:(?:dev|etc|lib|proc|run|sys|tmp|var/(?:log|run))(?:/.*)?)?")
_DOCKERS_RESOLVER = re.compile(r"(?m)^[^#\n]*?\b127\.0\.0\.11\b")
_NO_RESOLVER = (
    "Docker's resolver, 127.0.0.11, will not know your services; name them where nginx needs no "
    "resolver, as in a proxy_pass with no variable, or use the one in /etc/resolv.conf with "
    "full names, such as SERVICE.NAMESPACE.covey"
)


def check_one_machine(context: Context, contents: list[Draft]) -> None:
    workloads = context.workloads.values()
    has_loopback_ports = any(
        port["host_ip"].text.startswith("127.") for w in workloads for port in w.service["ports"]
    )
    for workload in workloads:
        service = workload.service
        for key in ("environment", "command", "entrypoint", "dns"):
            if any(map(_DOCKERS_RESOLVER.search, service[key].texts())):
                context.findings.note(service[key], _NO_RESOLVER)
        if _chooses_its_node(context.main_of(workload)):
            continue
        _check_host_paths(context, workload)
        if has_loopback_ports and on_host_network(context, service):
            context.findings.note(
                service["network_mode"] or service["networks"],
                "it reaches another service's port on 127.0.0.1 only if both run on one node; "
                "connect by name, or give both a constraint on node.hostname",
            )
    for draft in contents:
        if draft.identity[0] == "Config" or draft.source.path[0] == "services":
            _check_content(context, draft)


def _chooses_its_node(workload: Workload) -> bool:
    constraints = Setting(workload.draft.get("placement.constraints")).texts()
    chosen = any(not each.startswith(("node.arch", "node.os")) for each in constraints)
    return chosen or workload.draft.get("mode") == "global"


def _check_host_paths(context: Context, workload: Workload) -> None:
    volumes = list(Setting(workload.draft.get("task.volumes"), ("spec", "task", "volumes")))
    if any(each["name"] for each in volumes):
        return  # A volume ties it to a node.
    for each in volumes:
        path = each["host"].text
        if not (each["readOnly"] or path.endswith(".sock") or _EVERY_NODE_HAS.fullmatch(path)):
            context.findings.note(
                Setting(None, workload.draft.source_of(spelt(each.path))),
                "a task that moves to another node leaves this path's data behind; use a named "
                "volume, or a constraint on node.hostname under deploy.placement",
            )


def _check_content(context: Context, draft: Draft) -> None:
    """A config or a bound file. A declared secret is not read."""
    text: str = draft.get("text") or ""
    if os.path.isfile(path := draft.get("file") or ""):
        with suppress(OSError), open(path, "rb") as file:
            text = file.read(MAX_VALUE_BYTES).decode(errors="replace")
    if _DOCKERS_RESOLVER.search(text):
        context.findings.note(draft.source, _NO_RESOLVER)
