"""Checking the manifests of a request: the reader's rules, and those of the API's own features."""

from collections.abc import Iterator

from covey.api.discovery.traefik.tags import BadTags, read_tags
from covey.schemas import Manifest
from covey.schemas.manifest.reader import InvalidManifest, Problem, check_manifests


def checked(document: object) -> list[Manifest]:
    """A large one takes a while, so call it in a thread."""
    manifests = check_manifests([document])
    if problems := [p for index, each in enumerate(manifests) for p in _bad_tags(each, index)]:
        raise InvalidManifest(problems)
    return manifests


def _bad_tags(manifest: Manifest, index: int) -> Iterator[Problem]:
    for name, endpoint in manifest.spec.endpoints.items():
        try:
            read_tags(endpoint.tags)
        except BadTags as error:
            yield Problem(path=f"spec.endpoints.{name}.tags", message=str(error), document=index)
