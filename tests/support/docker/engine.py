"""Fixtures for a real Docker Engine, and an image that is built without a registry."""

import io
import secrets
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from covey.agent.drivers.docker.engine.finder import find_socket
from covey.agent.network.engine.networks import CREATOR_LABEL

_FILES = {
    "etc/passwd": "root:x:0:0::/:\nnobody:x:65534:65534::/:\napp:x:1234:2345::/:\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\napp:x:2345:\n",
}


def engine_client(socket):
    transport = httpx2.HTTPTransport(uds=str(socket))
    return httpx2.Client(transport=transport, base_url="http://docker", timeout=120)


def containers(socket, *labels):
    """The Engine's containers, running or not, that have these `KEY=VALUE` labels."""
    filters = '{"label": [' + ", ".join(f'"{label}"' for label in labels) + "]}"
    with engine_client(socket) as engine:
        return engine.get("/containers/json", params={"all": 1, "filters": filters}).json()


def networks(socket, directory):
    """The Engine's networks that the agents under this directory have made."""
    with engine_client(socket) as engine:
        listed = engine.get("/networks").json()
    return [each for each in listed if _creator(each).is_relative_to(directory)]


def remove_networks(socket, directory):
    """Returns their names, less any that an Engine which has miscounted takes to be in use."""
    with engine_client(socket) as engine:
        found = networks(socket, directory)
        return [
            each["Name"] for each in found if engine.delete(f"/networks/{each['Id']}").is_success
        ]


def _creator(network):
    return Path((network["Labels"] or {}).get(CREATOR_LABEL, ""))


@pytest.fixture(scope="session", autouse=True)
def no_networks_are_left(tmp_path_factory):
    """An agent that is stopped or killed leaves its networks, for the sake of its tasks."""
    yield
    if socket := find_socket():
        with suppress(httpx2.HTTPError):
            for creator in set(map(_creator, networks(socket, tempfile.gettempdir()))):
                if creator.is_relative_to(tmp_path_factory.getbasetemp()) or not creator.exists():
                    remove_networks(socket, creator)


def file(text, mode=0o644, owner=0):
    return {"data": text.encode(), "mode": mode, "uid": owner, "gid": owner}


def folder(mode=0o755, owner=0):
    return {"type": tarfile.DIRTYPE, "mode": mode, "uid": owner, "gid": owner}


def link(target):
    return {"type": tarfile.SYMTYPE, "linkname": target}


def with_libraries(program, path):
    """One of this machine's programs as `files`, with what it needs to run."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    sources = {word[1:]: word for word in listing.split() if word.startswith("/")}
    return {
        name: {"data": Path(at).read_bytes()} for name, at in (sources | {path: program}).items()
    }


@contextmanager
def derived_image(socket, base, **config):
    """The id of an image with settings that an import does not take, such as `StopSignal`."""
    with engine_client(socket) as engine:
        container = engine.post("/containers/create", json={"Image": base}).json()["Id"]
        query = {"container": container}
        image = engine.post("/commit", params=query, json=config).raise_for_status().json()["Id"]
        try:
            yield image
        finally:
            for found in containers(socket):
                if found["ImageID"] == image or found["Id"] == container:
                    engine.delete(f"/containers/{found['Id']}", params={"force": 1, "v": 1})
            engine.delete(f"/images/{image}", params={"force": 1})


def _root_filesystem(more):
    busybox = shutil.which("busybox")
    if busybox is None or b"ld-linux" in Path(busybox).read_bytes()[:4096]:
        pytest.skip("needs a static busybox: apt-get install busybox-static")
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:

        def add(name, data=b"", **fields):
            entry = tarfile.TarInfo(name)
            for field, value in {"size": len(data), "mode": 0o755, **fields}.items():
                setattr(entry, field, value)
            tar.addfile(entry, io.BytesIO(data))

        for name, mode in {"bin": 0o755, "etc": 0o755, "tmp": 0o1777}.items():
            add(name, type=tarfile.DIRTYPE, mode=mode)
        add("bin/busybox", Path(busybox).read_bytes())
        for applet in set(applets.stdout.split()) - {"busybox"}:
            if f"bin/{applet}" not in more:
                add(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
        for name, text in _FILES.items():
            if name not in more:
                add(name, text.encode(), mode=0o644)
        for name, fields in more.items():
            add(name, **fields)
    return archive.getvalue()


@contextmanager
def built_image(socket, *instructions, repository="localhost/covey-test", files=None):
    """A busybox image with these Dockerfile instructions. It and its containers go afterwards.

    `files` adds to it, by path: what `file`, `folder` and `link` return.
    """
    tag = secrets.token_hex(6)
    name = f"{repository}:{tag}"
    # The label gives it an id of its own, so that parallel workers share nothing.
    changes = [f"LABEL covey-test={tag}", "ENV PATH=/bin", 'CMD ["sh"]', *instructions]
    with engine_client(socket) as engine:
        query = {"fromSrc": "-", "repo": name, "changes": changes}
        imported = engine.post(
            "/images/create", params=query, content=_root_filesystem(files or {})
        )
        assert imported.is_success, imported.text
        assert '"error"' not in imported.text, imported.text
        try:
            yield name
        finally:
            for container in containers(socket, f"covey-test={tag}"):
                engine.delete(f"/containers/{container['Id']}", params={"force": 1, "v": 1})
            engine.delete(f"/images/{name}", params={"force": 1})


@pytest.fixture(scope="session")
def docker_socket():
    socket = find_socket()
    if socket is None:
        pytest.skip("needs a Docker Engine")
    try:
        with engine_client(socket) as engine:
            engine.get("/_ping").raise_for_status()
    except httpx2.HTTPError as error:
        pytest.skip(f"needs a Docker Engine, and {socket} says: {error}")
    return socket


@pytest.fixture(scope="session")
def busybox_image(docker_socket):
    """The name of an image with busybox's commands, and the users `nobody` and `app` (1234)."""
    with built_image(docker_socket) as name:
        yield name


def with_health_check(engine, base, instruction):
    """An import takes no HEALTHCHECK, but a commit does."""
    container = engine.post("/containers/create", json={"Image": base}).json()["Id"]
    query = {"container": container, "changes": instruction}
    return engine.post("/commit", params=query).raise_for_status().json()["Id"]


DATABASE = {
    "db": link("var/lib/db"),
    "var": folder(),
    "var/lib": folder(),
    "var/lib/db": folder(0o750, 999),
    "var/lib/db/seed": file("from the image\n", 0o600, 999),
    "var/lib/db/data": folder(0o700, 999),
}
OWNERS = "stat -c '%n %u:%g %a'"
