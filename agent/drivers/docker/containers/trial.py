"""Tries the container options that the Engine checks only at a start, such as devices and sysctls.

The helper's program does not exist. The runtime looks for it last, so a complaint about the program
means that all else was accepted, and nothing of the image has run.
"""

import re
import secrets

from covey.agent.drivers.base import Launch
from covey.agent.drivers.docker.containers.helpers import NO_PROGRAM, HelperContainers
from covey.agent.drivers.docker.containers.options import host_options, log_config
from covey.agent.drivers.docker.engine.api import Json, Refused
from covey.agent.drivers.docker.engine.client import Engine
from covey.agent.drivers.docker.volumes.mounts import enclosing, mounts_of
from covey.schemas.errors import CoveyError

_PREAMBLE = re.compile(r".*(unable to start container process|error during container init): ")
_SYSCTL = re.compile(r"/proc/sys/(\S+): (.*)")


def trial_spec(launch: Launch, log_driver: str) -> Json | None:
    """Return the helper's spec, or None if the program has nothing to try."""
    host = host_options(launch)
    if enclosing("/etc/group", mounts_of(launch)):
        host.pop("GroupAdd", None)  # The helper lacks the mount that may name them.
    if launch.program.logging and not launch.interactive:
        host["LogConfig"] = log_config(launch.program.logging, log_driver)
    if not host:
        return None
    network = "host" if launch.network == "host" else "none"
    host |= {"NetworkMode": network, "Init": False}
    return {"User": "0", "NetworkDisabled": network == "none", "HostConfig": host}


async def try_options(engine: Engine, helpers: HelperContainers, image: str, spec: Json) -> None:
    missing = f"{NO_PROGRAM}-{secrets.token_hex(8)}"  # No image can have been made to hold it.
    async with helpers.container(image, spec | {"Entrypoint": [missing]}) as container:
        try:
            await engine.request("POST", f"/containers/{container}/start")
        except Refused as refusal:
            if missing not in str(refusal):
                raise CoveyError(start_refusal(str(refusal))) from refusal


def start_refusal(text: str) -> str:
    """The Engine's reason, less the layers that it came through."""
    reason = _PREAMBLE.sub("", text).removesuffix(": unknown")
    if not (sysctl := _SYSCTL.search(reason)):
        return reason
    name = sysctl[1].replace("/", ".")
    if sysctl[2] == "invalid argument":
        return f"the kernel refuses the value of the sysctl {name}"
    return (
        f"a container cannot set the sysctl {name} ({sysctl[2]}); if it exists, set it on the node"
    )
