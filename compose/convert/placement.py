"""Swarm's placement rules, in the names of Covey's node attributes."""

from covey.compose.convert.context import Context, Workload
from covey.compose.convert.setting import Setting
from covey.schemas.manifest.constraints import LABEL_PREFIX, SWARM_NAMES, parse_constraint

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_ENGINE_LABEL_PREFIX = "engine.labels."
_MISSING = {
    "node.id": "a node is known by its name; use node.hostname",
    "node.ip": "nodes cannot be chosen by address; use node.hostname or a label",
}


def add_placement(context: Context, workload: Workload) -> None:
    placement, draft = workload.service["deploy"]["placement"], workload.draft
    found = [_constraint(context, each) for each in placement["constraints"]]
    platform = workload.service["platform"]
    system, _, rest = platform.text.lower().partition("/")
    if system not in ("", "linux"):
        context.findings.refuse(platform, "Covey runs only Linux containers; use a Linux image")
    elif arch := rest.partition("/")[0]:
        found.append(platform.holding(f"node.arch == {_ARCHITECTURES.get(arch, arch)}"))
    for _, constraint in sorted({each.text: each for each in found if each}.items()):
        draft.append("placement.constraints", constraint)
    for preference in placement["preferences"]:
        if attribute := _attribute(context, preference["spread"]):
            draft.append("placement.spread", preference.holding(attribute))
    draft.put_if("placement.maxPerNode", placement["max_replicas_per_node"])


def _constraint(context: Context, setting: Setting) -> Setting:
    try:
        name, equal, value = parse_constraint(setting.text)
    except ValueError:
        return setting  # The manifest's reader says what is wrong.
    attribute = _attribute(context, setting.holding(name))
    if not attribute.startswith(LABEL_PREFIX):
        value = value.lower()  # Swarm ignores case.
    if attribute == "node.arch":
        value = _ARCHITECTURES.get(value, value)
    if attribute == "node.role" and (value == "manager") == equal:
        context.findings.note(
            setting, "a manager is a node with the label role=manager; see covey node label"
        )
    return setting.holding(attribute and f"{attribute} {'==' if equal else '!='} {value}")


def _attribute(context: Context, setting: Setting) -> str:
    name = setting.text.lower()
    if name in _MISSING:
        context.findings.refuse(setting, _MISSING[name])
        return ""
    if name.startswith(_ENGINE_LABEL_PREFIX):
        context.findings.refuse(
            setting, f"an Engine's labels are not read; label the node, and use {LABEL_PREFIX}KEY"
        )
        return ""
    if name.startswith(LABEL_PREFIX):
        return LABEL_PREFIX + setting.text[len(LABEL_PREFIX) :]
    return SWARM_NAMES.get(name, name)
