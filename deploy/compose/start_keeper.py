"""Runs the keeper whenever the agent wants a daemon: `start_keeper.py IMAGE DIRECTORY SOCKET`.

Tasks outlive `down` and an upgrade, and need their names meanwhile. So the keeper's container is
no part of the stack. It removes itself once the node has left the mesh.
"""

import asyncio
import sys
import zlib
from pathlib import Path

from covey.agent.drivers.docker.engine.api import EngineError
from covey.agent.drivers.docker.engine.minimal_client import MinimalEngine
from covey.agent.network.mesh.keeper import RUN, keeper_stands, wanted
from covey.common.background import run_until_signalled


def keeper(image: str, directory: str) -> dict[str, object]:
    return {
        "Image": image,
        "Entrypoint": ["/opt/covey/bin/python", "-m", "covey.agent.network.mesh.keeper"],
        "Cmd": ["--until-idle"],
        "User": "0",
        # An image that Compose has built says that it belongs to the stack.
        "Labels": {"com.docker.compose.project": "", "com.docker.compose.service": ""},
        "HostConfig": {
            "AutoRemove": True,
            "NetworkMode": "host",
            "PidMode": "host",
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "CapAdd": ["KILL", "MKNOD", "NET_ADMIN", "SETGID", "SETUID"],
            "DeviceCgroupRules": ["c 10:200 rwm"],  # /dev/net/tun, which some runtimes withhold.
            "SecurityOpt": ["no-new-privileges"],
            "Mounts": [
                {"Type": "bind", "Source": directory, "Target": target}
                for target in (str(RUN), "/run/wireguard")
            ],
        },
    }


async def watch(image: str, directory: str, socket: str) -> None:
    engine, name = MinimalEngine(Path(socket)), f"covey-mesh-{zlib.crc32(directory.encode()):08x}"
    while True:
        if wanted(RUN) and not keeper_stands(RUN):
            try:
                found = await engine.find(f"/containers/{name}/json")
                if not (found and found["State"]["Running"]):
                    await engine.discard(name)
                    spec = keeper(image, directory)
                    await engine.request("POST", "/containers/create", spec, name=name)
                    await engine.request("POST", f"/containers/{name}/start")
            except EngineError as error:
                print(f"cannot start the container {name}: {error}", file=sys.stderr)
                await asyncio.sleep(2)
        await asyncio.sleep(0.5)


if __name__ == "__main__":
    run_until_signalled(watch(*sys.argv[1:]))
