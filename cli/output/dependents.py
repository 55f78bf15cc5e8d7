"""Warning of the services and jobs that still name a deleted one."""

from collections.abc import Collection

from covey.cli.kinds import object_label
from covey.cli.output.text import warn
from covey.client import Client
from covey.schemas import Job, Service


async def warn_of_dependents(client: Client, namespace: str, deleted: Collection[str]) -> None:
    services = await client.list(Service, namespace=namespace)
    for each in (*services, *await client.list(Job, namespace=namespace)):
        label = object_label(type(each).__name__, namespace, each.metadata.name)
        if isinstance(each, Job) and each.spec.from_ in deleted:
            warn(f"{label} still has `from: {each.spec.from_}`, so its runs will fail.")
        elif needed := [name for name in each.spec.depends_on if name in deleted]:
            warn(f"{label} still has {', '.join(needed)} in its `dependsOn`. Remove that.")
