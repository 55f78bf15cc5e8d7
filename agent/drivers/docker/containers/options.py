"""A program's container options, in the Engine's terms. No I/O."""

from covey.agent.drivers.base import Launch
from covey.agent.drivers.docker.engine.api import Json
from covey.agent.drivers.shared.limits import SEGMENT_BYTES, SEGMENTS_KEPT
from covey.schemas.manifest.container_values import read_log_size
from covey.schemas.manifest.models.container import Logging, Tmpfs

_LOGGED_LABELS = "covey.namespace,covey.service,covey.task,covey.sidecar"
_UNMASKED = "systempaths=unconfined"
"""The `docker` command's own word for empty lists of masked and read-only paths."""


def host_options(launch: Launch) -> Json:
    """Return those that are in use, so that the Engine's defaults hold for the rest."""
    program, security = launch.program, launch.program.security_opt or ()
    options: Json = {
        "Tmpfs": {each.path: _mount_options(each) for each in program.tmpfs or ()},
        "ShmSize": program.shm_size,
        "Ulimits": [
            {"Name": name, "Soft": limit.soft, "Hard": limit.hard}
            for name, limit in (program.ulimits or {}).items()
        ],
        "PidsLimit": program.pids_limit,
        "SecurityOpt": [each for each in security if each != _UNMASKED],
        "Devices": [
            {
                "PathOnHost": each.host,
                "PathInContainer": each.path or each.host,
                "CgroupPermissions": each.permissions,
            }
            for each in program.devices or ()
        ],
        "GroupAdd": program.group_add,
        "PidMode": program.pid,
        # A sidecar's network is the main container's, which has set it up.
        "Sysctls": {
            name: value
            for name, value in launch.sysctls.items()
            if not (launch.beside and name.startswith("net."))
        },
    }
    unmasked: Json = {"MaskedPaths": [], "ReadonlyPaths": []} if _UNMASKED in security else {}
    return {name: value for name, value in options.items() if value} | unmasked


def _mount_options(tmpfs: Tmpfs) -> str:
    settings = {"size": tmpfs.size, "mode": tmpfs.mode}
    given = (f"{name}={value}" for name, value in settings.items() if value)
    return ",".join((*tmpfs.options, *given))


def log_config(logging: Logging | None, default_driver: str) -> Json:
    """The options of json-file and local are laid over Covey's, so the log stays bounded."""
    logging = logging or Logging()
    driver, own = logging.driver or default_driver, logging.options
    if not logging.is_local:
        return {"Type": driver, "Config": own}
    options = {"max-size": str(SEGMENT_BYTES), "max-file": str(SEGMENTS_KEPT), "compress": "false"}
    if driver == "json-file":
        # A shipper that reads the files sees only each line, so labels go there and take space.
        options["max-size"] = str(2 * SEGMENT_BYTES)
        own = own | {"labels": ",".join(filter(None, (_LOGGED_LABELS, own.get("labels"))))}
    options |= own
    if options["max-file"] == "1":
        # A single file is emptied when it is full, and a reader cannot tell that it was.
        half = max(read_log_size(options["max-size"]) // 2, 1)
        options |= {"max-size": str(half), "max-file": "2"}
    return {"Type": driver, "Config": options}
