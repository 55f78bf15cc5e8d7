"""What is checked before manifests are planned or stored."""

from collections.abc import Sequence
from typing import TypeGuard

from covey.api.auth.caller import caller
from covey.api.discovery.traefik.isolation import violations
from covey.api.discovery.traefik.tags import tag_problems
from covey.bus.cache.view import View
from covey.controllers.domain.alarms import refuse_if_store_lost
from covey.controllers.domain.clashes import refuse_clashes
from covey.schemas import Manifest
from covey.schemas.errors import NotAllowed
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import check_manifests
from covey.schemas.objects.kind_info import AnyManifest
from covey.schemas.objects.kinds import KINDS, RESOURCES
from covey.schemas.objects.network import NETWORK, NetworkConfig, NetworkPlan


def parse_manifests(document: object) -> list[AnyManifest]:
    """Check what needs no store. A large document takes a while, so call it in a thread."""
    manifests = check_manifests([document])
    tagged = ((each, index) for index, each in enumerate(manifests) if _has_tags(each))
    if problems := [problem for each, index in tagged for problem in tag_problems(each, index)]:
        raise InvalidManifest(problems)
    return manifests


def admit(view: View, manifests: Sequence[AnyManifest]) -> None:
    """Refuse what the caller may not see or claim, and anything while the store is lost."""
    sender = caller()
    for manifest in manifests:
        sender.require(RESOURCES[KINDS[manifest.kind]].read, manifest.metadata.namespace)
    tagged = list(filter(_has_tags, manifests)) if sender.grant.namespaces else []
    if tagged and (attempt := next(violations(view, tagged, sender.grant), None)):
        raise sender.forbidden(attempt)
    refuse_if_store_lost(view)  # Nothing could run, and a restore needs a store with no services.


def admit_ports_and_names(view: View, manifests: Sequence[AnyManifest], *, skipped: bool) -> None:
    """Refuse a port or a name that is taken. `skipped` is whether rollouts pass this region by."""
    services = (each for each in manifests if isinstance(each, Manifest))
    wanted = {m.metadata.key: m.spec for m in services if not (skipped and m.spec.multiregion)}
    plan = view.get(NetworkPlan, NETWORK)
    first = (plan.spec.config if plan else NetworkConfig()).port
    for key, spec in wanted.items():
        # The second is VXLAN's, inside WireGuard.
        if own := spec.task.published.keys() & {f"{first}/udp", f"{first + 1}/udp"}:
            raise NotAllowed(
                f"{key.partition('/')[2]} cannot publish port {min(own)}: nodes reach one another "
                "on it; choose another port"
            )
    refuse_clashes(view, wanted, caller().grant.covers)


def _has_tags(manifest: AnyManifest) -> TypeGuard[Manifest]:
    """Traefik's checks concern only a service with a tagged endpoint."""
    return isinstance(manifest, Manifest) and any(e.tags for e in manifest.spec.endpoints.values())
