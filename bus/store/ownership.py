"""Who may write which part. The commit script holds every writer to this table."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from covey.schemas import Deployment, Node, Service, ServiceVersion, Task
from covey.schemas.objects.federation import Federation
from covey.schemas.objects.gc import Sweep
from covey.schemas.objects.kinds import PARTS, Kind
from covey.schemas.objects.node import RemovedNode
from covey.schemas.objects.region import Region
from covey.schemas.objects.secrets import Config, ContentRevision, HeldKeys, Secret
from covey.schemas.objects.service import ImagePins
from covey.schemas.objects.strangers import Strangers
from covey.schemas.objects.token import Token
from covey.schemas.objects.volume import RemovedVolume, Volume
from covey.schemas.objects.volume_inventory import RollCall

API = "api"
"""The one writer that needs no lease: any number of copies may serve requests."""

_ORCHESTRATORS = {"replicated-orchestrator", "global-orchestrator"}
_WATCHER = {"deployment-watcher"}
_BEGIN_ROLLOUTS = {API, *_WATCHER}


@dataclass(frozen=True)
class Ownership:
    create: Mapping[str, Set[str]]
    update: Mapping[str, Set[str]]
    delete: Set[str]
    handover: tuple[str, Mapping[str, Set[str]]] | None = None
    """Once this part has been written, these owners take the place of `update`."""


_WRITTEN_BY_USERS = Ownership(
    create={"metadata": {API}, "spec": {API}},
    update={"metadata": {API}, "spec": {API}},
    delete={API},
)

OWNERSHIP: dict[Kind, Ownership] = {
    Service: Ownership(
        create=dict.fromkeys(("metadata", "spec", "rollout"), _BEGIN_ROLLOUTS),
        update=dict.fromkeys(("metadata", "spec", "rollout"), _BEGIN_ROLLOUTS)
        | {"status": {"status"}},
        delete=_BEGIN_ROLLOUTS,
    ),
    ServiceVersion: Ownership(
        create=dict.fromkeys(PARTS[ServiceVersion], _BEGIN_ROLLOUTS), update={}, delete={"reaper"}
    ),
    ImagePins: Ownership(
        create=dict.fromkeys(PARTS[ImagePins], frozenset({"dispatcher", *_BEGIN_ROLLOUTS})),
        update={},
        delete={"reaper"},
    ),
    Deployment: Ownership(
        create=dict.fromkeys(("metadata", "spec", "status"), _BEGIN_ROLLOUTS),
        update={"metadata": _WATCHER, "spec": _BEGIN_ROLLOUTS, "status": _WATCHER},
        delete={"reaper"},
    ),
    Task: Ownership(
        create=dict.fromkeys(("metadata", "spec"), _ORCHESTRATORS),
        update={"spec": _ORCHESTRATORS, "placement": {"scheduler"}, "status": {"scheduler"}},
        handover=("placement", {"spec": _ORCHESTRATORS, "status": {"dispatcher"}}),
        delete={"reaper"},
    ),
    Node: Ownership(
        create=dict.fromkeys(("metadata", "status"), frozenset({"dispatcher"})),
        update={"metadata": {API}, "spec": {API}, "status": {"dispatcher"}},
        delete={API},
    ),
    Federation: Ownership(
        create=dict.fromkeys(PARTS[Federation], _BEGIN_ROLLOUTS),
        update=dict.fromkeys(PARTS[Federation], _BEGIN_ROLLOUTS),
        delete=set(),
    ),
    Region: Ownership(
        create={"metadata": {API}, "spec": {API}},
        update={"metadata": {API}, "spec": {API}, "status": _WATCHER},
        delete={API},
    ),
    Secret: _WRITTEN_BY_USERS,
    Config: _WRITTEN_BY_USERS,
    ContentRevision: Ownership(
        create={"metadata": {API}, "spec": {API}},
        update={"spec": _BEGIN_ROLLOUTS},
        delete={"reaper"},
    ),
    HeldKeys: Ownership(
        create=dict.fromkeys(PARTS[HeldKeys], frozenset({"dispatcher"})),
        update={"spec": {"dispatcher"}},
        delete=set(),
    ),
    Volume: Ownership(
        create=dict.fromkeys(
            PARTS[Volume], frozenset({"scheduler", "dispatcher", *_ORCHESTRATORS})
        ),
        update={},
        delete={API, "dispatcher"},
    ),
    RemovedVolume: Ownership(
        create=dict.fromkeys(PARTS[RemovedVolume], frozenset({API, "dispatcher"})),
        update={},
        delete={"dispatcher"},
    ),
    RollCall: Ownership(
        create=dict.fromkeys(PARTS[RollCall], frozenset({"dispatcher"})),
        update={"spec": {"dispatcher"}},
        delete=set(),
    ),
    Strangers: Ownership(
        create=dict.fromkeys(PARTS[Strangers], frozenset({"dispatcher"})),
        update={"spec": {"dispatcher"}},
        delete={"dispatcher"},
    ),
    Token: Ownership(create={"metadata": {API}, "spec": {API}}, update={}, delete={API}),
    RemovedNode: Ownership(create={"metadata": {API}}, update={}, delete=set()),
    Sweep: Ownership(create={"metadata": {API}}, update={}, delete={"reaper"}),
}


def script_rules() -> dict[str, Any]:
    """The table in the form that the Lua scripts read: sets become lookups."""

    def lookups(owners: Mapping[str, Set[str]]) -> dict[str, dict[str, bool]]:
        return {part: dict.fromkeys(sorted(writers), True) for part, writers in owners.items()}

    kinds: dict[str, Any] = {}
    for kind, rule in OWNERSHIP.items():
        kinds[kind.__name__] = rules = {
            "parts": PARTS[kind],
            "revisions_key": f"covey:revisions:{kind.__name__}",
            "part_keys": [f"covey:parts:{kind.__name__}:{part}" for part in PARTS[kind]],
            "absent": " ".join("0" * len(PARTS[kind])),
            "create": lookups(rule.create),
            "update": lookups(rule.update),
            "delete": dict.fromkeys(sorted(rule.delete), True),
        }
        if rule.handover:
            part, owners = rule.handover
            handover = {"handover": PARTS[kind].index(part) + 1, "update_after": lookups(owners)}
            kinds[kind.__name__] = rules | handover
    return {"kinds": kinds, "leaseless": {API: True}}
