"""Containers as the first release made them."""

from contextlib import contextmanager

from covey.agent.drivers.docker.files import DockerFiles
from tests.support.docker.engine import engine_client


@contextmanager
def earlier_container(rig, uid, image, command, binds=None):
    """It runs, and the rig adopts it when it next opens. Its anonymous volumes go afterwards."""
    labels = {"covey.agent": DockerFiles(rig.directory).owner(), "covey.uid": uid}
    mounts = [{"Type": "bind", "Source": str(at), "Target": to} for to, at in (binds or {}).items()]
    log = {"Type": "local", "Config": {"max-size": "2097152", "max-file": "5"}}
    host = {"Init": True, "NetworkMode": "host", "Mounts": mounts, "LogConfig": log}
    spec = {"Image": image, "Cmd": command, "Labels": labels, "HostConfig": host}
    with engine_client(rig.socket) as engine:
        path = "/containers/" + engine.post("/containers/create", json=spec).json()["Id"]
        volumes = [
            each["Name"] for each in engine.get(f"{path}/json").json()["Mounts"] if "Name" in each
        ]
        engine.post(f"{path}/start").raise_for_status()
        try:
            yield
        finally:
            engine.delete(path, params={"force": 1})
            for name in volumes:
                engine.delete(f"/volumes/{name}")
