"""Finds the keys that are ignored or refused, so that none is dropped in silence."""

from covey.compose.convert.context import EXTENSION, Context
from covey.compose.convert.keys import KEYS, Ignored, Mapped, Refused
from covey.compose.convert.setting import Setting

_BRANCHES = frozenset(
    key.rsplit(".", depth)[0] for key in KEYS for depth in range(1, key.count(".") + 1)
)
_SECTIONS = ("networks", "volumes", "secrets", "configs")


def check_keys(context: Context) -> None:
    """As in Compose, a declaration that no service uses has no effect."""
    root = context.root
    services = root["services"].members()
    for entry in root.members():
        if entry.key not in _SECTIONS:
            _check(context, entry, entry.key)
            continue
        used = {use["source"].text for each in services for use in each[entry.key]}
        used |= {use.key for each in services for use in each[entry.key].members()}
        for declared in entry.members():
            if declared.key in used:
                _check(context, declared, f"{entry.key}.*")


def _check(context: Context, setting: Setting, key: str) -> None:
    findings = context.findings
    match KEYS.get(key):
        case Mapped():
            pass
        case Ignored(reason, harmless):
            if reason and setting and setting.value not in harmless and _written(context, setting):
                findings.ignore(setting, reason)
        case Refused(way_out, harmless):
            if setting and setting.value not in harmless:
                findings.refuse(setting, way_out)
        case None if key in _BRANCHES:
            for entry in setting:
                _check(context, entry, key)
            for entry in setting.members():
                step = "*" if f"{key}.*" in _BRANCHES else entry.key
                _check(context, entry, f"{key}.{step}")
        case None if setting.key == EXTENSION and key != f"services.*.{EXTENSION}":
            findings.ignore(setting, f"{EXTENSION} counts only directly under a service")
        case None if not setting.key.startswith("x-"):
            findings.refuse(setting, "Covey does not know what to make of this key; leave it out")
        case None:
            pass


def _written(context: Context, setting: Setting) -> bool:
    """False for a `restart` that a link implies, or that a sidecar has in any case."""
    match setting.path:
        case ("services", str(service), "depends_on", name, "restart"):
            links = context.root["services"][service]["links"]
            if context.mains.get(service) == name:
                return False
            return all(link.text.partition(":")[0] != name for link in links)
        case _:
            return True
