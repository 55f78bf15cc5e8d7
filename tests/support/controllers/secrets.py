"""Secrets as the API stores them, for tests without an API."""

from covey.schemas import Metadata, Secret, ServiceVersion
from covey.schemas.objects.secrets import ContentRevision, ContentSpec, RevisionSpec, content_key
from tests.support.objects import manifest


def uses(*names):
    """The part of a task that takes these secrets."""
    return {"secrets": [{"name": name, "file": name} for name in names]}


def store_secret(view, name, decision, moment, key="0000", kind=Secret):
    """Returns the new revision. No rollout is begun: that is left to the watcher."""
    uid = moment.new_uid()
    spec = ContentSpec(revision=uid, updated_at=moment.now)
    if stored := view.get(kind, f"default/{name}"):
        decision.update(stored, spec=spec)
    else:
        metadata = Metadata(name=name, namespace="default", uid=moment.new_uid())
        decision.create(kind(metadata=metadata, spec=spec))
    about = RevisionSpec(namespace="default", content=content_key(kind, name), key=key)
    return decision.create(ContentRevision(metadata=Metadata(name=uid, uid=uid), spec=about))


def set_secret(world, name="db"):
    return world.request(lambda d: store_secret(world.view, name, d, world.moment)).metadata.name


def in_use(world, service="web", secret="db"):
    versions = (world.view.get(ServiceVersion, task.version_key) for task in world.live(service))
    return {version.contents[f"secret/{secret}"] for version in versions}


def uids(world, service):
    return {task.metadata.uid for task in world.live(service)}


def propose(regions, command, **rules):
    rules |= {"regions": [{"name": name} for name in regions]}
    regions.propose("east", manifest(task={"command": [command]} | uses("db"), multiregion=rules))
