"""Keeping a restore from reviving credentials. Any of them may have been revoked since."""

from dataclasses import replace
from datetime import datetime

from covey.bus.backup.file import Saved
from covey.bus.cache.view import Change
from covey.bus.crypto.sealing import CLUSTER_IDENTITY, ClusterIdentity
from covey.schemas.objects.token import Token


def disable_tokens(saved: Saved, now: datetime) -> list[Token]:
    """Each stays listed, as expired, so that the operator can see what to make again."""
    tokens = [record.obj for record in saved.records.values() if isinstance(record.obj, Token)]
    working = [token for token in tokens if not token.spec.expired(now)]
    for token in tokens:
        saved.private.pop(token.hash_id, None)
    for token in working:
        saved.amend(Change(token, replace(token, spec=replace(token.spec, expires_at=now))))
    return working


def replace_join_token(saved: Saved) -> None:
    """The cluster keeps its id and key, so the nodes that the backup knows get back in."""
    if stored := saved.private.get(CLUSTER_IDENTITY):
        saved.private[CLUSTER_IDENTITY] = ClusterIdentity.load(stored).with_new_secret()
