"""The names of the images that `--build` makes.

Without a registry, a build is `localhost/covey-build/STACK-SERVICE:ID`. Only the Engine that built
it has it, so a program whose image `is_local_build` must get `pull: never`.
"""

import re

from covey.schemas.errors import quoted
from covey.schemas.manifest.values import check_image

_LOCAL = "localhost/covey-build"
_TAG_DIGITS = 32


def is_local_build(image: str) -> bool:
    return image.startswith(f"{_LOCAL}/")


def check_registry(text: str) -> str:
    """Return `HOST[:PORT][/PATH]` without a slash at its end."""
    registry = text.strip().rstrip("/")
    if "://" in registry:
        raise ValueError(f"{quoted(text)} is not a registry; leave out the scheme")
    if not _is_host(registry.partition("/")[0]):
        # Docker would take it for an account on Docker Hub, and publish the image there.
        raise ValueError(
            f"{quoted(text)} names no host; write it as in registry.example.com/team, "
            "myhost:5000 or docker.io/ACCOUNT"
        )
    try:
        check_image(f"{registry}/name")
    except ValueError:
        advice = "use HOST[:PORT][/PATH] in lower case, as in registry.example.com/team"
        raise ValueError(f"{quoted(text)} is not a registry; {advice}") from None
    return registry


def repository_for(stack: str, service: str, image: str | None, registry: str | None) -> str:
    """Where a service's builds go. `image` is the service's own, which gives a registry's path."""
    if not (registry and image):
        name = re.sub("[^a-z0-9]+", "-", f"{stack}-{service}".lower()).strip("-")
        return f"{registry or _LOCAL}/{name}"
    name = re.sub(":[^/]*$", "", image.partition("@")[0])
    if name.startswith(f"{registry}/"):
        return name
    first, slash, rest = name.partition("/")
    return f"{registry}/{rest if slash and _is_host(first) else name}"


def tag_for(image_id: str) -> str:
    """A tag that names one build, so that it never moves."""
    return image_id.rpartition(":")[2][:_TAG_DIGITS]


def _is_host(word: str) -> bool:
    return word == "localhost" or "." in word or ":" in word
