"""The `images` fixture: Covey's real Dockerfile and its servers, with no registry.

To build them once for several runs:

    export COVEY_TEST_IMAGES=$(python -m tests.support.docker.images build)
    python -m tests.support.docker.images remove

With the variable set, `build` makes Covey's image again under that tag, and keeps the others.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import pytest

from tests.support.docker import stand_ins
from tests.support.paths import ROOT

PREBUILT = "COVEY_TEST_IMAGES"


@dataclass(frozen=True)
class Images:
    covey: str
    base: str
    redis: str
    nats: str
    prometheus: str

    @classmethod
    def tagged(cls, tag):
        return cls(*(f"localhost/covey-test-{field.name}:{tag}" for field in fields(cls)))


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-4000:]


def _exists(image):
    return not subprocess.run(["docker", "inspect", image], capture_output=True).returncode


def _import(image, make_root):
    if not _exists(image):
        root = make_root()
        changes = [f"--change={instruction}" for instruction in root.instructions]
        _run("docker", "import", *changes, "-", image, input=root.archive())


def _fill_context(context):
    """What .dockerignore lets through, and wheels from this machine's own package index."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    wanted = {line[1:] for line in lines if line.startswith("!")} - {"wheels"}
    for name in {"Dockerfile", ".dockerignore", *wanted}:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, context / name)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    _run(
        # The base's own Python, since what is required depends on its exact version.
        *(stand_ins.PYTHON, "-m", "pip", "download", "--only-binary=:all:"),
        f"--constraint={ROOT / 'constraints.txt'}",
        f"--dest={context / 'wheels'}",
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
    )


def _remove_build_stages(images):
    """The builder leaves the first stage behind, unnamed. It is known by its ancestry."""

    def listed(*arguments):
        return subprocess.run(["docker", *arguments], capture_output=True, text=True).stdout.split()

    base = set(listed("inspect", "--format={{.Id}}", images.base))
    for image in listed("images", "--quiet", "--no-trunc", "--filter=dangling=true"):
        if base & set(listed("history", "--quiet", "--no-trunc", image)):
            listed("rmi", image)


def build(images):
    with tempfile.TemporaryDirectory() as context, ThreadPoolExecutor() as pool:
        servers = [
            pool.submit(_import, getattr(images, name), getattr(stand_ins, name))
            for name in ("base", "redis", "nats", "prometheus")
        ]
        _fill_context(Path(context))
        for server in servers:
            server.result()
        try:
            _run(
                *("docker", "build", "--force-rm", "--network=none", f"--tag={images.covey}"),
                *(f"--build-arg=BASE_IMAGE={images.base}", "--build-arg=PIP_NO_INDEX=1", context),
            )
        finally:
            _remove_build_stages(images)


def remove(images):
    subprocess.run(["docker", "rmi", "--force", *astuple(images)], capture_output=True)


@pytest.fixture(scope="session")
def images(docker_socket):
    """Image names: `.covey`, `.redis`, `.nats` and `.prometheus`. Use `xdist_group("images")`."""
    if tag := os.environ.get(PREBUILT):
        prebuilt = Images.tagged(tag)
        assert all(map(_exists, astuple(prebuilt))), f"{PREBUILT}={tag} names no built images"
        yield prebuilt
        return
    if shutil.which("docker") is None:
        pytest.skip("needs the docker command")
    if missing := stand_ins.missing_packages():
        pytest.skip(f"needs Debian's packages: apt-get install {' '.join(missing)}")
    built = Images.tagged(secrets.token_hex(6))
    try:
        build(built)
        yield built
    finally:
        remove(built)


def main(arguments):
    tag = os.environ.get(PREBUILT)
    if arguments == ["build"]:
        if missing := stand_ins.missing_packages():
            sys.exit(f"The images need Debian's packages: apt-get install {' '.join(missing)}")
        fresh = secrets.token_hex(6)
        try:
            build(Images.tagged(tag or fresh))
        except BaseException:
            remove(Images.tagged(fresh))
            raise
        print(tag or fresh)
    elif arguments == ["remove"] and tag:
        remove(Images.tagged(tag))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
