"""`--build`: builds a Compose project's images with the `docker` command, and pins them."""

import json
import os
import re
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from covey.agent.drivers.docker.images.references import build_of
from covey.cli.build_options import Build, builds_for, is_remote, refusal
from covey.cli.output.text import warn
from covey.compose.built_images import check_registry, repository_for, tag_for
from covey.compose.project import Project
from covey.schemas.errors import CoveyError, printable

_PUSHED = r"digest: (sha256:[0-9a-f]{64})"
_COLOUR = r"\x1b\[[0-9;]*m"
_NEEDS_BUILDX = r"(?m)^unknown flag: --|requires BuildKit"


def build_images(
    project: Project, services: Sequence[str], *, stack: str, registry: str | None, push: bool
) -> dict[str, str]:
    """Build each service's image, and return references that name exactly those builds.

    With a registry, that is `REPOSITORY@DIGEST`. A build that was never pushed has no digest yet,
    so without `push` it gets its tag. Without a registry, `is_local_build` holds for it.
    """
    try:
        registry = None if registry is None else check_registry(registry)
    except ValueError as error:
        raise CoveyError(f"--registry: {error}") from None
    builds = builds_for(project, list(services))
    for service, build in builds.items():
        if not (is_remote(build.context) or os.path.isdir(build.context)):
            message = f"{build.context} is not a directory; name the one with the image's files"
            raise refusal(project, service, "context", message)
    ids: dict[Build, str] = {}
    local: dict[str, str] = {}
    for service, build in builds.items():
        repository = repository_for(stack, service, None, None)
        if build not in ids:
            ids[build] = _build(service, build, repository, local)
        local[service] = f"{repository}:{tag_for(ids[build])}"
        for name in (local[service], *_own_tags(project.data["services"][service])):
            _docker("tag", "--", ids[build], name)
    if registry is None:
        return {service: local[service] for service in services}
    # Nothing is pushed until all have been built.
    references: dict[str, str] = {}
    for service in services:
        image, image_id = project.data["services"][service].get("image"), ids[builds[service]]
        repository = repository_for(stack, service, image, registry)
        tagged = f"{repository}:{tag_for(image_id)}"
        _docker("tag", "--", image_id, tagged)
        digest = _push(tagged) if push else build_of(tagged, _inspect(tagged)).partition("@")[2]
        references[service] = f"{repository}@{digest}" if digest else tagged
    return references


def _own_tags(service: Mapping[str, Any]) -> list[str]:
    """The names that Compose would give it, which another Dockerfile may start from."""
    names = (service.get("image"), *service["build"].get("tags", ()))
    return [name for name in names if name and "@" not in name]


def _build(service: str, build: Build, repository: str, built: Mapping[str, str]) -> str:
    """Return the image's id. `built` has the images of the services that it starts from."""
    # With some image stores, the id that the builder reports is not one that the Engine knows.
    draft = f"{repository}:draft-{secrets.token_hex(6)}"
    bases = (f"--build-context={name}=docker-image://{built[base]}" for name, base in build.bases)
    options = ("--force-rm", f"--tag={draft}", *build.options, *bases)
    # An attestation holds the time, so it would give every build a new digest.
    variables = {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1", **dict(build.secrets)}
    warn(f"Building {service}")
    passed, output = _stream(("build", *options, "--", build.context), build.dockerfile, variables)
    if not passed:
        advice = "fix what docker reported above"
        if re.search(_NEEDS_BUILDX, output):
            advice = "it needs BuildKit, so install Docker's buildx plugin"
        raise CoveyError(f"cannot build {service}; {advice}, or give --image {service}=REF")
    image_id: str = _inspect(draft)["Id"]
    _docker("tag", "--", draft, f"{repository}:{tag_for(image_id)}")
    _docker("rmi", "--", draft)
    return image_id


def _push(image: str) -> str:
    """Return the digest. Of those that the Engine remembers, some may be gone from the registry."""
    warn(f"Pushing {image}")
    passed, output = _stream(("push", "--", image), None, {})
    if not (passed and (digests := re.findall(_PUSHED, output))):
        login = f"docker login {image.partition('/')[0]}"
        raise CoveyError(f"cannot push {image}; check --registry, and if need be run `{login}`")
    return digests[-1]


def _inspect(image: str) -> dict[str, Any]:
    return json.loads(_docker("image", "inspect", "--", image))[0]


def _docker(*arguments: str) -> str:
    with _start(arguments, {}, stderr=subprocess.PIPE) as docker:
        output, errors = docker.communicate()
    if docker.returncode:
        raise CoveyError(f"`docker {' '.join(arguments)}` failed: {printable(errors.strip())}")
    return output


def _stream(
    arguments: Sequence[str], given: str | None, variables: Mapping[str, str]
) -> tuple[bool, str]:
    """Show the command's output as it comes. Return whether it passed, and that output."""
    lines: list[str] = []
    with _start(arguments, variables, stderr=subprocess.STDOUT) as docker:
        assert docker.stdin
        with suppress(BrokenPipeError), docker.stdin:  # Its output then says why it ended.
            docker.stdin.write(given or "")
        for line in docker.stdout or ():
            warn(re.sub(_COLOUR, "", line).rstrip())
            lines.append(line)
    return not docker.returncode, "".join(lines)


def _start(
    arguments: Sequence[str], variables: Mapping[str, str], *, stderr: int
) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            ("docker", *arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            env={**os.environ, **variables},
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise CoveyError(
            f"--build cannot run the docker command: {error.strerror}; install Docker, or build "
            "elsewhere and give --image SERVICE=REF"
        ) from None
    except ValueError:
        raise CoveyError("a build's setting holds a NUL character; remove it") from None
