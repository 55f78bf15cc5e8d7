"""What the command line says of shared networks."""

from types import SimpleNamespace

from covey.cli.output.shared_networks import join_notes, joined_with
from covey.schemas import JobManifest, Manifest, Service
from covey.schemas.base import adapter


def manifest(key, *join, kind=Manifest, **spec):
    namespace, name = key.split("/")
    spec["task"] = {"network": {"join": join or None}}
    metadata = {"name": name, "namespace": namespace}
    return adapter(kind).validate_python({"metadata": metadata, "spec": spec})


class Reader:
    def __init__(self, *stored, namespaces=()):
        self.stored, self.grant = stored, SimpleNamespace(namespaces=namespaces)

    async def whoami(self):
        return self

    async def list(self, kind):
        return [each for each in self.stored if isinstance(each, Manifest) == (kind is Service)]


async def test_a_network_of_one_namespace_is_noted_once_if_the_token_can_tell():
    stored = manifest("edge/proxy", "front"), manifest("old/x", "typo")
    coming = [manifest("a/web", "front", "typo"), manifest("a/api", "typo"), manifest("old/x")]
    assert await join_notes(Reader(*stored), coming) == [
        "a/api, a/web: no other namespace has joined the network typo yet"
    ]
    assert await join_notes(Reader(namespaces=("a",)), coming) == []


async def test_a_service_lists_the_other_members_of_each_network():
    web, job = manifest("a/web", "front", "back"), manifest("b/job", kind=JobManifest, from_="app")
    reader = Reader(web, manifest("b/app", "front"), job)
    assert await joined_with(reader, web) == "nobody else on back; b/app, b/job on front"
    assert "that this token can see" in await joined_with(Reader(web, namespaces=("a",)), web)
