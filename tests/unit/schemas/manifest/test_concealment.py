"""A password that is written wrongly is refused with its line, and is not repeated."""

import pytest

from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import read_manifests, read_mapping

SECRET = "apiVersion: covey/v1\nkind: Secret\nmetadata: {name: login}\n"
UNQUOTED = ["*hunter2", "!hunter2", "!!hunter2 x", "!hunter2!x y", "@hunter2", "{hunter2}"]


def check(read, place):
    with pytest.raises(InvalidManifest) as refused:
        read()
    assert str(refused.value).startswith(place)
    assert "hunter" not in str(refused.value)


@pytest.mark.parametrize("value", UNQUOTED)
def test_a_value_that_lacks_its_quotes(value):
    check(lambda: read_mapping("a.yaml", f"PASSWORD: {value}".encode()), "a.yaml:1:")
    check(lambda: read_manifests([("a", f"{SECRET}spec:\n  text: {value}".encode())]), "a:5:")


@pytest.mark.parametrize("spec", ["{text: a,hunter2}", "{text:hunter2}", "hunter2"])
def test_a_value_that_is_taken_for_a_field(spec):
    check(lambda: read_manifests([("a", f"{SECRET}spec: {spec}".encode())]), "a:4: spec: ")


def test_a_file_of_variables_that_is_given_as_a_manifest():
    check(lambda: read_manifests([("a.env", b"PASSWORD=hunter2\nB=1\n")]), "a.env:1: holds NAME=")
