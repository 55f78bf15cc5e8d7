"""Images' names, and the progress of a pull."""

import pytest

from covey.agent.drivers.docker.images.pull import after_progress, describe_progress
from covey.agent.drivers.docker.images.references import repository, with_tag


@pytest.mark.parametrize(
    ("image", "short"),
    [
        ("docker.io/library/nginx:1", "nginx"),
        ("index.docker.io/shop/web:1@sha256:ab", "shop/web"),
        ("localhost:5000/library/web", "localhost:5000/library/web"),
    ],
)
def test_a_repository_has_one_name(image, short):
    assert repository(image) == short


def test_progress_adds_up_the_layers():
    layers, mib = {}, 1024 * 1024
    for message in (
        {"id": "a", "status": "Downloading", "progressDetail": {"current": 1, "total": 4 * mib}},
        {"id": "b", "status": "Downloading", "progressDetail": {"current": mib, "total": 6 * mib}},
        {"id": "a", "status": "Download complete", "progressDetail": {}},
        {"id": "a", "status": "Extracting", "progressDetail": {"current": 1, "total": 4 * mib}},
    ):
        layers = after_progress(layers, message)
    assert describe_progress("web:1", layers) == "pulling web:1: 5.0 of 10.0 MiB"


def test_only_one_tag_is_pulled():
    assert with_tag("localhost:5000/web") == "localhost:5000/web:latest"
    assert with_tag("localhost/web@sha256:ab") == "localhost/web@sha256:ab"
