"""Pulling, from a private registry on loopback."""

import base64
import shutil

import pytest

from covey.agent.drivers.base import End, Unstartable
from covey.agent.drivers.docker.files import DockerFiles
from covey.schemas.objects.task import Cause
from tests.support.agent.driver import NOW, Rig
from tests.support.agent.node import sh
from tests.support.docker.engine import built_image, containers, engine_client
from tests.support.docker.registry import LOGIN


def push(socket, image):
    """Afterwards only the registry has it."""
    auth = base64.urlsafe_b64encode(b'{"username": "ada", "password": "pass:word"}').decode()
    with engine_client(socket) as engine:
        pushed = engine.post(f"/images/{image}/push", headers={"X-Registry-Auth": auth})
        assert '"error"' not in pushed.text, pushed.text
        engine.delete(f"/images/{image}").raise_for_status()


@pytest.fixture
def private_image(registry, docker_socket):
    name = f"{registry.address}/shop/web"
    with built_image(docker_socket, repository=name) as image:
        push(docker_socket, image)
        yield image
    with engine_client(docker_socket) as engine:
        for found in engine.get("/images/json").json():
            if any(each.startswith(name) for each in found["RepoDigests"] or ()):
                for container in containers(
                    docker_socket, f"covey-test={found['Labels']['covey-test']}"
                ):
                    engine.delete(f"/containers/{container['Id']}", params={"force": 1})
                engine.delete(f"/images/{found['Id']}", params={"force": 1})


async def test_pull_policies_and_logins(rig, private_image):
    async def failure(uid, login, pull, image=private_image):
        seen = await rig.run(uid, program={"image": image, "pull": pull}, registry_login=login)
        assert (seen.end, seen.cause) == (End.UNSTARTABLE, Cause.PULL)
        assert image in seen.reason
        await rig.driver.remove(uid)
        return seen.reason

    assert "`pull` is never" in await failure("a", LOGIN, "never")
    assert "does not use `docker login`" in await failure("b", None, "if-missing")
    assert "USER:PASSWORD" in await failure("c", b"hunter2", "if-missing")
    assert "not found" in await failure("d", LOGIN, "if-missing", f"{private_image}-typo")

    told = []
    rig.on_change = lambda uid: told.append(rig.driver.observe(uid))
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


async def preflight(rig, image, pull="if-missing", **fields):
    launch = rig.launch("a", program={"image": image, "pull": pull}, **fields)
    return await rig.driver.preflight(launch, lambda _: None)


async def test_a_pinned_build_runs_whatever_becomes_of_its_tag_and_its_registry(
    rig, registry, private_image
):
    login = {"registry_login": LOGIN}
    first = await preflight(rig, private_image, "always", **login)
    assert first.startswith(f"{registry.address}/shop/web@sha256:")
    with built_image(rig.socket, "ENV BUILD=second") as second, engine_client(rig.socket) as engine:
        engine.delete(f"/images/{private_image}").raise_for_status()
        engine.post(f"/images/{second}/tag", params={"repo": private_image}).raise_for_status()
        push(rig.socket, private_image)
    assert await preflight(rig, private_image, "always", **login) != first
    assert await preflight(rig, private_image, "always", pinned_image=first, **login) == first

    registry.stop()
    fields = {"program": {"image": private_image, "pull": "always"}, **login}
    assert await rig.output("a", "echo ${BUILD-first}", pinned_image=first, **fields) == ["first"]
    assert rig.driver.observe("a").image == first
    with pytest.raises(Unstartable, match="cannot pull"):
        await preflight(rig, private_image, pinned_image=first[:-8] + "0" * 8, **login)


async def test_each_namespace_needs_its_own_login(rig, registry, private_image, tmp_path):
    digest = await preflight(rig, private_image, namespace="shop", registry_login=LOGIN)
    with engine_client(rig.socket) as engine:
        id_ = engine.get(f"/images/{digest}/json").json()["Id"]
    await rig.close()
    await rig.open()
    for image in (private_image, digest, id_, id_[7:19]):
        for pull, login in (("if-missing", None), ("never", None), ("never", b"ada:wrong")):
            with pytest.raises(Unstartable, match="the namespace lab needs one of its own"):
                await preflight(rig, image, pull, namespace="lab", registry_login=login)
    with pytest.raises(Unstartable):
        await preflight(rig, digest, "always", namespace="lab")
    seen = await rig.run(
        "a", program={"image": private_image}, pinned_image=digest, namespace="lab"
    )
    assert (seen.end, seen.cause) == (End.UNSTARTABLE, Cause.PULL)

    DockerFiles(tmp_path / "b" / "agent").share_image_access(
        DockerFiles(rig.directory).image_access
    )
    neighbour = Rig(tmp_path / "b" / "agent", rig.socket)
    await neighbour.open()
    try:
        with pytest.raises(Unstartable, match="needs one of its own"):
            await preflight(neighbour, private_image, namespace="lab")
    finally:
        await neighbour.close()

    await preflight(rig, private_image, "never", namespace="lab", registry_login=LOGIN)
    registry.stop()
    for namespace in ("shop", "lab"):
        assert await preflight(rig, private_image, namespace=namespace) == digest


async def test_an_image_that_an_earlier_release_pulled_with_a_login_is_private_too(
    node, registry, private_image
):
    task = {"image": private_image, "pullSecret": "login"}
    mine = {"task": task, "namespace": "shop", "secrets": {"secret/login": LOGIN}}
    node.assign("a", sh("true"), **mine)
    assert (await node.finished("a")).exit_code == 0
    await node.stop()
    files = DockerFiles(node.directory)
    shutil.rmtree(files.image_access)
    files.access_noted.unlink()
    registry.stop()
    await node.start()
    node.assign("b", sh("true"), task={"image": private_image}, namespace="lab")
    node.assign("c", sh("true"), **mine)
    assert "needs one of its own" in (await node.finished("b")).reason
    assert (await node.finished("c")).exit_code == 0
