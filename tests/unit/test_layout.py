"""The rules for this tree that CONTRIBUTING.md gives."""

import ast
from functools import cache

import pytest

from tests.support.paths import ROOT

TESTS = ROOT / "tests"
STARTS_SERVERS = ("tests.support.servers.", "tests.support.cluster.")


@cache
def imports(path):
    """The dotted name of each module and member that a file imports."""
    found = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if getattr(node, "module", None) else ""
            found += [prefix + alias.name for alias in node.names]
    return found


def importers(folder, forbidden):
    return {
        str(path.relative_to(ROOT)): names
        for path in folder.rglob("*.py")
        if (names := [name for name in imports(path) if forbidden(name)])
    }


@pytest.mark.parametrize("level", ["unit", "integration"])
def test_each_folder_is_named_for_one_in_the_repository(level):
    folders = {path.parent.relative_to(TESTS / level) for path in (TESTS / level).rglob("*.py")}
    assert len(folders) > 1
    assert sorted(str(folder) for folder in folders if not (ROOT / folder).is_dir()) == []


@pytest.mark.parametrize("folder", ["tests", "bench"])
def test_nothing_imports_a_test_file_or_a_conftest(folder):
    def forbidden(name):
        parts = name.split(".")
        return name.startswith(("tests.unit", "tests.integration", "tests.e2e")) or (
            parts[0] != "covey" and any(part.startswith(("test_", "conftest")) for part in parts)
        )

    assert importers(ROOT / folder, forbidden) == {}


def test_a_folders_conftest_only_names_fixtures():
    for path in TESTS.glob("*/**/conftest.py"):
        for node in ast.parse(path.read_bytes()).body:
            assert isinstance(node, ast.ImportFrom), path
            assert node.module.startswith("tests.support."), path


@pytest.mark.parametrize(
    "name", ["redis_server", "nats_server", "docker_socket", "browser", "cluster", "new_cluster"]
)
def test_a_unit_test_cannot_ask_for_a_server(request, name):
    with pytest.raises(pytest.FixtureLookupError):
        request.getfixturevalue(name)


def test_a_unit_test_cannot_import_one_either():
    assert importers(TESTS / "unit", lambda name: name.startswith(STARTS_SERVERS)) == {}
