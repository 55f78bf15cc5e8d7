"""The manifests that the tutorial and the guides show are valid."""

import re

from covey.schemas.manifest.reader.documents import read_manifests
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "docs/getting-started.md", *ROOT.glob("docs/guides/*.md")]
MANIFEST = re.compile(r"(?ms)^(apiVersion: covey/v1\n.*?)^(?:```|EOF)$")
"""In a YAML block or a here-document."""


def test_every_whole_manifest_is_valid():
    manifests = [text for page in PAGES for text in MANIFEST.findall(page.read_text("utf-8"))]
    assert len(manifests) >= 6
    variables = {"REPLICAS": "3", "TAG": "1.4"}
    assert all(read_manifests([("page", each.encode())], None, variables) for each in manifests)
