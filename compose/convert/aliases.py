"""The other names by which a service is reached."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.setting import Setting
from covey.schemas.errors import quoted
from covey.schemas.manifest.models.network import check_alias


class _Wish(NamedTuple):
    workload: Workload
    at: Setting
    explicit: bool = False
    """Whether the key's only purpose is that others reach the service by this name."""


def add_aliases(context: Context) -> None:
    wishes = defaultdict[str, list[_Wish]](list)
    for wish in _wishes(context):
        if wish.at and not (wish.workload.is_job or wish.workload.service.key in context.mains):
            wishes[wish.at.text.lower()].append(wish)
    owners = {each.name: each for each in context.tasks.values() if not each.is_job}
    for alias, group in sorted(wishes.items()):
        # A service's own name wins over another's alias.
        named = (each.workload for each in group if each.workload.service.key.lower() == alias)
        owner = owners.get(alias) or next(named, None)
        holders = sorted({each.workload.name for each in group})
        if owner is None and len(holders) == 1:
            owner = group[0].workload
        for wish in group:
            if wish.workload is not owner:
                _clash(context, wish, [owner.name] if owner else holders)
        if owner and owner.name != alias:
            _add(context, next(each for each in group if each.workload is owner))


def _wishes(context: Context) -> Iterator[_Wish]:
    stacks = dict.fromkeys(filter(None, (context.choices.stack, context.project.name)))
    for key, workload in context.workloads.items():
        service = workload.service
        yield _Wish(workload, service.holding(key))
        yield _Wish(workload, service["container_name"])
        if "{{" not in service["hostname"].text:
            yield _Wish(workload, service["hostname"])
        for attachment in service["networks"].members():
            yield from (_Wish(workload, each, explicit=True) for each in attachment["aliases"])
        for link in service["links"]:
            name, _, alias = link.text.partition(":")
            if target := context.workloads.get(name):
                yield _Wish(target, link.holding(alias), explicit=True)
        # What Swarm calls the service, and what Compose calls its first container.
        for stack in stacks:
            names = (f"{stack}_{key}", f"{stack}-{key}-1", f"{stack}_{key}_1")
            # Another stack's files cannot be searched, and in Swarm they use the first.
            shared = names[:1] if workload.draft.get("task.network.join") else ()
            wanted = (name for name in names if name in shared or context.mentions(name))
            yield from (_Wish(workload, service.holding(name)) for name in wanted)


def _add(context: Context, wish: _Wish) -> None:
    try:
        alias = check_alias(wish.at.text)
    except ValueError:
        # A task is found by its host name even so.
        if wish.explicit or (wish.at.key != "hostname" and context.mentions(wish.at.text)):
            message = (
                f"{quoted(wish.at.text)} cannot be an alias, which has at most one dot and 63 "
                f"characters; have other services connect to {wish.workload.name} instead"
            )
            # The name would not resolve or, worse, lead to a public host of that name.
            needed = context.hosts.get(wish.at.text, set()) - {wish.workload.service.key}
            if needed and wish.at.text != wish.workload.service["hostname"].text:
                context.findings.refuse(wish.at, f"{message} or, to use public DNS, remove it")
            else:
                context.findings.note(wish.at, message)
    else:
        wish.workload.draft.append("task.network.aliases", wish.at.holding(alias))


def _clash(context: Context, wish: _Wish, holders: list[str]) -> None:
    others = " and ".join(name for name in holders if name != wish.workload.name)
    if wish.explicit:
        context.findings.refuse(
            wish.at,
            f"{quoted(wish.at.text)} is also a name of {others}, and a name leads to only one "
            "service, whatever its network; give each its own",
        )
    elif context.mentions(wish.at.text):
        context.findings.note(
            wish.at, f"{quoted(wish.at.text)} is not made an alias, since {others} has it too"
        )
