"""Images' names: `REPOSITORY[:TAG][@DIGEST]`, or an id."""

import re

from covey.agent.drivers.docker.engine.api import Json

_ID = re.compile(r"(sha256:)?[0-9a-f]{4,64}")


def with_tag(image: str) -> str:
    """Add `:latest` if there is no tag or digest, since the Engine would pull every tag."""
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def repository(image: str) -> str:
    """Return the repository in the Engine's short form, which leaves out Docker Hub."""
    name = re.sub(r":[^/]*$", "", image.partition("@")[0])
    return re.sub(r"^((index\.)?docker\.io/)?(library/(?=[^/]+$))?", "", name)


def digests(found: Json) -> list[str]:
    """Each `REPOSITORY@DIGEST` that an image was pulled from or pushed to."""
    return sorted(found.get("RepoDigests") or ())


def is_id(image: str, found: Json) -> bool:
    bare = found["Id"].removeprefix("sha256:")
    return bool(_ID.fullmatch(image)) and bare.startswith(image.removeprefix("sha256:"))


def build_of(image: str, found: Json) -> str:
    """The name that always means what `image` means now: its digest, or else its id."""
    name = repository(image)
    if "@" in image:
        return f"{name}@{image.partition('@')[2]}"
    return next((each for each in digests(found) if repository(each) == name), found["Id"])
