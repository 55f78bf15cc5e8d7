"""Secrets as the API stores them, for tests without one."""

from covey.schemas import Metadata, Secret
from covey.schemas.objects.secrets import ContentRevision, ContentSpec, RevisionSpec, content_key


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
