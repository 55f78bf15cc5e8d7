"""Programs that look up a name before its service is ready.

Under Compose a name leads to a container as soon as it runs. In Covey it leads to an address that
no task can listen on, and from there only to ready tasks.
"""

from collections import defaultdict

from covey.compose.convert.context import Context, Workload, hosts_in, names_of
from covey.compose.convert.networks import on_host_network

_LONGEST_HOST_NAME = 63


def add_own_names(context: Context) -> None:
    checked = defaultdict[str, list[Workload]](list)
    for workload in context.tasks.values():
        if workload.is_job or on_host_network(context, workload.service):
            continue
        _add_own_name(context, workload)
        if workload.draft.get("task.check"):
            checked[workload.service["image"].text].append(workload)
    for group in checked.values():
        _check_peers(context, group)


def _add_own_name(context: Context, workload: Workload) -> None:
    """A host name is in the task's /etc/hosts, with the task's own address."""
    service, draft = workload.service, workload.draft
    told = [name for name in names_of(service) if service.key in context.hosts.get(name, ())]
    words = " ".join(service["healthcheck"]["test"].texts()).split()
    # Outside a URL, a word such as celery@worker is only a node's name.
    probed = hosts_in(" ".join(word for word in words if "//" in word or "@" not in word))
    alone = draft.get("mode") != "global" and draft.get("replicas") in (None, 0, 1)
    usable = [name for name in told if len(name) <= _LONGEST_HOST_NAME]
    if usable and alone and not service["hostname"]:
        draft.put("task.hostname", service.holding(min(usable, key=lambda n: n not in probed)))
    for name in told:
        taken = draft.get("task.hostname"), *(draft.get("task.extraHosts") or ())
        if name in probed and name not in taken:
            context.findings.refuse(
                service["healthcheck"]["test"],
                f"{name} leads only to tasks that are ready, so this would never pass; write "
                "localhost, or $$HOSTNAME in a shell",
            )


def _check_peers(context: Context, group: list[Workload]) -> None:
    """The members of a cluster have one image, and are told each other's names."""
    clients = {each.service.key: context.clients_of(each.service) for each in group}
    for workload in group:
        key = workload.service.key
        if any(key in clients.get(other, ()) for other in clients[key]):
            context.findings.note(
                workload.service["healthcheck"]["test"],
                "a name leads only to ready tasks; if these services must reach each other to "
                "become healthy, have them connect to tasks.NAME",
            )
