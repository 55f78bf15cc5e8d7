"""Pulling, from a private registry on loopback."""

import base64
import json
import shutil
import subprocess
from contextlib import suppress

import httpx2
import pytest

from covey.agent.docker.images import after_progress, describe_progress
from covey.agent.docker.references import with_tag
from covey.agent.driver import End
from covey.schemas.task import Cause
from tests.drivers.rig import NOW
from tests.support.docker import built_image, engine_client
from tests.support.waiting import eventually

LOGIN = b"ada:pass:word\n"
# The bcrypt of "pass:word".
HTPASSWD = "ada:$2y$04$BuxhNA/u9AdpJGiEuH4iNuZSnAcSOsravg97s7PMOSIx9z2qg/cxy"


def answers(address):
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"http://{address}/v2/", trust_env=False)


@pytest.fixture
def registry(tmp_path, free_port):
    if not shutil.which("docker-registry"):
        pytest.skip("needs a registry: apt-get install docker-registry")
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: answers(address))
            yield address
        finally:
            server.kill()


@pytest.fixture
def private_image(registry, docker_socket):
    """Only the registry has it."""
    auth = base64.urlsafe_b64encode(b'{"username": "ada", "password": "pass:word"}').decode()
    with (
        built_image(docker_socket, repository=f"{registry}/shop/web") as image,
        engine_client(docker_socket) as engine,
    ):
        pushed = engine.post(f"/images/{image}/push", headers={"X-Registry-Auth": auth})
        assert '"error"' not in pushed.text, pushed.text
        engine.delete(f"/images/{image}").raise_for_status()
        yield image


async def test_pull_policies_and_logins(rig, private_image):
    async def failure(uid, login, pull, image=private_image):
        seen = await rig.run(uid, program={"image": image, "pull": pull}, registry_login=login)
        assert (seen.end, seen.cause) == (End.UNSTARTABLE, Cause.PULL)
        assert image in seen.reason
        await rig.driver.remove(uid)
        return seen.reason

    assert "`pull` is never" in await failure("a", LOGIN, "never")
    assert "auth" in await failure("b", None, "if-missing")
    assert "USER:PASSWORD" in await failure("c", b"hunter2", "if-missing")
    assert "not found" in await failure("d", LOGIN, "if-missing", f"{private_image}-typo")

    told = []
    rig.on_news = lambda uid: told.append(rig.driver.observe(uid))
    program = {"image": private_image}
    for uid in "efg":
        rig.start(uid, "true", program=program, registry_login=LOGIN)
    await rig.seen("e", lambda seen: seen.gone or "pulling" in (seen.preparing or ""))
    rig.driver.stop("e", NOW)
    assert [(await rig.gone(uid)).exit_code for uid in "fg"] == [0, 0]
    assert any(
        (seen.preparing or "").startswith(f"pulling {private_image}") for seen in told if seen
    )

    assert await rig.output("h", "echo cached", program=program) == ["cached"]
    assert "hunter2" not in await failure("i", b"ada:hunter2", "always")


def test_progress_adds_up_the_layers():
    layers, mib = {}, 1024 * 1024
    for message in (
        {"id": "a", "status": "Downloading", "progressDetail": {"current": 1, "total": 4 * mib}},
        {"id": "b", "status": "Downloading", "progressDetail": {"current": mib, "total": 6 * mib}},
        {"id": "a", "status": "Download complete", "progressDetail": {}},
        {"id": "a", "status": "Extracting", "progressDetail": {"current": 1, "total": 4 * mib}},
    ):
        layers = after_progress(layers, message)
    assert describe_progress("web:1", layers) == "pulling web:1: 5.0 of 10.0 MiB"


def test_only_one_tag_is_pulled():
    assert with_tag("localhost:5000/web") == "localhost:5000/web:latest"
    assert with_tag("localhost/web@sha256:ab") == "localhost/web@sha256:ab"
