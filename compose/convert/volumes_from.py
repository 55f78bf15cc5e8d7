"""`volumes_from`: the mounts that a service takes from others."""

from covey.compose.convert.context import Context
from covey.compose.convert.setting import Setting
from covey.compose.convert.templates import has_template
from covey.schemas.manifest.limits import MAX_DEPTH

_INSTEAD = "mount a named volume in both services"


def inherited_mounts(context: Context, service: Setting) -> list[Setting]:
    """As in Docker, the last source of a target wins, and the service's own mount beats all."""
    own = _own(service)
    mounts = _inherited(context, service, {service.key: own})
    return [mount for target, mount in mounts.items() if target not in own]


def _own(service: Setting) -> dict[str, Setting]:
    return {each["target"].text: each for each in service["volumes"]}


def _inherited(
    context: Context, service: Setting, known: dict[str, dict[str, Setting]]
) -> dict[str, Setting]:
    mounts: dict[str, Setting] = {}
    for entry in service["volumes_from"]:
        name, _, mode = entry.text.removeprefix("container:").partition(":")
        by_container = entry.text.startswith("container:")
        source = context.root["services"][
            context.containers.get(name, "") if by_container else name
        ]
        if not source.given:
            if by_container:
                context.findings.refuse(entry, f"that container is not in this stack; {_INSTEAD}")
            continue  # The loader has reported a service that is missing.
        if source.key not in known and len(known) > MAX_DEPTH:
            context.findings.refuse(entry, f"involves more than {MAX_DEPTH} services; {_INSTEAD}")
            continue
        if source.key not in known:
            known[source.key] = own = _own(source)  # Ends a cycle, which the loader has reported.
            known[source.key] = _inherited(context, source, known) | own
        shared = {
            at: each for at, each in known[source.key].items() if each["type"].text != "tmpfs"
        }
        if not shared or not all(_can_share(context, each) for each in shared.values()):
            message = f"{source.key} has a volume that is anonymous, or only its image's"
            context.findings.refuse(entry, f"{message}, which Covey cannot share; {_INSTEAD}")
            continue
        context.findings.note(
            entry,
            "it gets that service's volumes and binds, but not its image's VOLUMEs or its secrets",
        )
        access = {"read_only": True} if mode == "ro" else {}
        mounts |= {target: entry.holding(each.value | access) for target, each in shared.items()}
    return mounts


def _can_share(context: Context, mount: Setting) -> bool:
    """False for a volume that each slot or container would have its own copy of."""
    if mount["type"].text != "volume":
        return True
    volume = context.root["volumes"][mount["source"].text]
    own_copy = has_template(volume["name"].text) or volume["driver_opts"]["type"].text == "tmpfs"
    return bool(mount["source"]) and not own_copy
