"""Converting small Compose files."""

from textwrap import dedent

from covey.compose.convert.converter import Choices, convert
from covey.compose.load.loader import load


def conversion(text, directory=None, *, namespace="shop", profiles=(), **choices):
    name = str(directory / "compose.yaml") if directory else "compose.yaml"
    files = [(name, dedent(text).lstrip("\n").encode())]
    project = load(files, environment={}, name="shop", profiles=profiles)
    return convert(project, Choices("shop", namespace, **choices))


def documents(text, directory=None, **choices):
    """By name, those of a file that has no problem."""
    result = conversion(text, directory, **choices)
    assert [str(each) for each in result.problems] == []
    assert len(result.manifests) == len(result.documents)
    return {each["metadata"]["name"]: each for each in result.documents}


def specs(text, directory=None, **choices):
    return {name: each["spec"] for name, each in documents(text, directory, **choices).items()}


def one_service(keys, rest=""):
    """A file whose service `web` has these keys, in YAML's flow style."""
    return f"services:\n  web: {{image: app, {keys}}}\n{rest}"


def web(keys, rest="", directory=None, **choices):
    return specs(one_service(keys, rest), directory, **choices)["web"]


def refusal(text, directory=None, **choices):
    """The file's only problem, from its key on."""
    result = conversion(text, directory, **choices)
    (problem,) = result.problems
    assert problem.line and not result.manifests
    return f"{problem.path}: {problem.message}"


def notices(text, directory=None, **choices):
    result = conversion(text, directory, **choices)
    assert [str(each) for each in result.problems] == []
    return [f"{each.path}: {each.message}" for each in result.notices]
