import pytest

from covey.compose.load.loader import is_compose


@pytest.mark.parametrize(
    "text",
    [
        "services:\n  web: {image: web}",
        "# kind: Service\n---\nx-a: &a\n  kind: b\n'services' :\n",
        "  version: '3'\n  services:\n    web: [",
        "include: [a.yaml]",
        "volumes:\n  data:",
        "name: staging",
        "servces:\n  web:",
        '{"x-a": {"kind": "}"}, "services": {}}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_compose_files(text, encoding):
    assert is_compose("stdin", text.encode(encoding))


@pytest.mark.parametrize(
    "text",
    [
        "kind: Service\nspec:\n  services: 1",
        "x-a: 1\nname: web\nmetadata: {name: web}",
        '{"metadata": {"name": "web"}}',
        '[{"kind": "Service"}]',
        "- kind: Service",
        "name: web\nimage: web",
    ],
)
def test_native_files_whatever_they_are_called(text):
    assert not is_compose("compose.yaml", text.encode())


def test_the_name_decides_for_a_file_of_comments():
    assert is_compose("compose.override.yaml", b"# services:\n")
    assert not is_compose("web.yaml", b"# services:\n")
