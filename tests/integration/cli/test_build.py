"""`--build` with the real docker command, Engine and registry."""

import base64
import json
import secrets
import shutil
import subprocess

import httpx2
import pytest

from covey.cli.build import build_images
from covey.compose.built_images import is_local_build
from covey.schemas.errors import CoveyError
from covey.schemas.manifest.values import check_image
from tests.support.agent.node import sh
from tests.support.cli.builds import project_of
from tests.support.docker.registry import LOGIN

pytestmark = pytest.mark.timeout(240)


def docker(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def stack(docker_socket, tmp_path, monkeypatch):
    """A name that all of the test's images have in theirs. Docker gets settings of its own."""
    if not shutil.which("docker"):
        pytest.skip("needs the docker command")
    (tmp_path / "docker").mkdir()
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{docker_socket}")
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    name = f"test{secrets.token_hex(5)}"
    yield name
    if images := images_of(name):
        docker("rmi", "--force", *images)


def images_of(stack):
    names = docker("images", "--format={{.Repository}}:{{.Tag}}").split()
    return [name for name in names if stack in name and "<none>" not in name]


@pytest.fixture
def source(tmp_path, stack):
    folder = tmp_path / "my app"
    folder.mkdir()
    (folder / "Dockerfile").write_text("FROM scratch\nCOPY page /page\n")
    (folder / "page").write_text(f"{stack} one\n")
    return folder


def build(project, stack, *services, registry=None, push=True):
    services = services or list(project.data["services"])
    return build_images(project, services, stack=stack, registry=registry, push=push)


def test_the_reference_changes_only_with_the_source_and_equal_sections_build_once(
    stack, source, capsys
):
    section = {"context": str(source), "dockerfile": "Dockerfile"}
    named = {"build": section | {"tags": [f"localhost/{stack}:b"]}, "image": f"localhost/{stack}:a"}
    project = project_of(source, {"web": {"build": section}, "Queue_1": named})
    first = build(project, stack)
    shown = capsys.readouterr()
    assert (shown.out, shown.err.count("Building "), "COPY page" in shown.err) == ("", 1, True)
    assert all(is_local_build(check_image(each)) for each in first.values())
    assert {*images_of(stack)} == {*first.values(), f"localhost/{stack}:a", f"localhost/{stack}:b"}
    (source / "page").touch()
    assert build(project, stack, "web", push=False) == {"web": first["web"]}
    (source / "page").write_text(f"{stack} two\n")
    assert build(project, stack, "web")["web"] != first["web"]


async def test_a_node_runs_a_local_build_that_got_its_options(stack, source, busybox_image, node):
    inline = f"""
        FROM {busybox_image} AS wanted
        ARG WORDS FROM_CALLER
        RUN echo "$WORDS $FROM_CALLER $(grep inner /etc/hosts) $(ulimit -n)" > /built
        FROM scratch
        COPY missing /
    """
    section = {
        "context": str(source),
        "dockerfile_inline": inline,
        "target": "wanted",
        "args": {"WORDS": "--pull $(x);", "FROM_CALLER": None},
        "labels": {"team": "a=b"},
        "network": "none",
        "extra_hosts": ["inner=127.0.0.9"],
        "shm_size": "1048576",
        "ulimits": {"nofile": {"soft": 100, "hard": 200}},
    }
    image = build(project_of(source, {"web": {"build": section}}, FROM_CALLER="hi"), stack)["web"]
    assert docker("inspect", "--format={{.Config.Labels.team}}", image) == "a=b\n"
    node.assign("a", sh("cat /built"), task={"image": image, "pull": "never"}, restart="never")
    await node.finished("a")
    [line] = await node.log("a")
    assert line.split() == ["--pull", "$(x);", "hi", "127.0.0.9", "inner", "100"]


def test_only_an_apply_pushes_and_a_plan_then_gives_the_same_digest(
    stack, source, registry, tmp_path
):
    project, address = project_of(source, {"web": {"build": {"context": "."}}}), registry.address
    login = tuple(LOGIN.decode().strip().split(":", 1))

    def get(path):
        accept = {"Accept": "application/vnd.docker.distribution.manifest.v2+json"}
        return httpx2.get(
            f"http://{address}/v2/{path}", auth=login, headers=accept, trust_env=False
        )

    with pytest.raises(CoveyError, match=f"cannot push .* `docker login {address}`"):
        build(project, stack, registry=address)
    auths = {address: {"auth": base64.b64encode(LOGIN.strip()).decode()}}
    (tmp_path / "docker" / "config.json").write_text(json.dumps({"auths": auths}))
    planned = build(project, stack, registry=address, push=False)["web"]
    assert check_image(planned).startswith(f"{address}/{stack}-web:")
    assert get("_catalog").json() == {"repositories": []}

    applied = build(project, stack, registry=f"{address}/")
    repository, _, digest = applied["web"].partition("@")
    assert repository == f"{address}/{stack}-web"
    assert get(f"{stack}-web/manifests/{digest}").status_code == 200
    assert build(project, stack, registry=address) == applied
    registry.stop()
    assert build(project, stack, registry=address, push=False) == applied


def test_failures_say_what_to_do(stack, source, monkeypatch):
    def failure(**section):
        with pytest.raises(CoveyError) as raised:
            build(project_of(source, {"web": {"build": section}}), stack)
        return str(raised.value)

    assert "cannot build web; fix what docker reported" in failure(dockerfile="Missing")
    assert "install Docker's buildx plugin" in failure(additional_contexts={"more": "."})
    assert failure(context="gone").startswith("compose.yaml:4: services.web.build.context: ")
    assert not images_of(stack)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(source))
        assert "install Docker, or build elsewhere" in failure()
