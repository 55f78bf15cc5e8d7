"""Manifest texts, and what the reader makes of them."""

import pytest

from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import read_manifests

HEAD = "apiVersion: covey/v1\nkind: Service\nmetadata: {name: web}\n"

WEB = """\
apiVersion: covey/v1
kind: Service
metadata:
  name: web
  labels: {team: café}
spec:
  replicas: 3
  task:
    command: [python3, -m, http.server, "{{.Ports.http}}"]
    env:
      PORT: 8080
    resources: {cpu: 500m, memory: 512MB}
    ports:
      http: {}
    check: {http: /, interval: 1m30s}
"""


def manifest(spec="", task="", command="[run]"):
    """A manifest with one more line in its spec (line 5) or its task (line 8)."""
    return f"{HEAD}spec:\n  {spec}\n  task:\n    command: {command}\n    {task}\n"


def read(content, name="web.yaml"):
    return read_manifests([(name, content.encode() if isinstance(content, str) else content)])


def spec_of(**parts):
    (only,) = read(manifest(**parts))
    return only.spec


def refusal(content, name="web.yaml"):
    with pytest.raises(InvalidManifest) as caught:
        read(content, name)
    return caught.value


def problems(content, name="web.yaml"):
    return [str(problem) for problem in refusal(content, name).problems]


def problem(content, name="web.yaml"):
    (only,) = problems(content, name)
    return only
