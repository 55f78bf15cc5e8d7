"""The registry's ownership rules and the store's keys, in the form that the Lua scripts read."""

from typing import Any

from covey.schemas.objects.kind_info import API, Writers
from covey.schemas.objects.kinds import OWNERSHIP, PARTS


def script_rules() -> dict[str, Any]:
    """Lua has no sets, so each becomes a table of `true`."""

    def lookups(owners: Writers) -> dict[str, dict[str, bool]]:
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
