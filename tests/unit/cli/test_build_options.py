"""From `build` sections to docker's arguments and the images' names."""

from pathlib import Path

import pytest

from covey.cli.build_options import builds_for
from covey.compose.built_images import check_registry, is_local_build, repository_for
from covey.schemas.manifest.problems import InvalidManifest
from tests.support.cli.builds import project_of

HERE = Path("/app")
SECRETS = {
    "key": {"file": "/app/a,b"},
    "token": {"environment": "TOKEN"},
    "unset": {"environment": "UNSET"},
    "outer": {"external": True},
}


def builds(**sections):
    services = {name: {"build": section} for name, section in sections.items()}
    return builds_for(project_of(HERE, services, SECRETS, TOKEN="hunter2"), ["web"])


def test_buildkits_settings_are_passed_on_and_no_secret_is_an_argument():
    web = {
        "context": "/app/web",
        "dockerfile": "../Web.dockerfile",
        "platforms": ["linux/amd64", "linux/arm64"],
        "cache_from": ["a", "b"],
        "no_cache": True,
        "pull": False,
        "provenance": "false",
        "args": {"UNSET": None},
        "ssh": ["default", "git=key"],
        "secrets": [{"source": "key"}, {"source": "token", "target": "npm"}],
        "additional_contexts": {"lib": "/app/lib", "os": "docker-image://os", "up": "service:base"},
        "x-note": 1,
    }
    found = builds(web=web, base={"context": "git@host:a.git#main", "dockerfile": "D"})
    assert list(found) == ["base", "web"]
    assert (found["base"].context, found["base"].options) == ("git@host:a.git#main", ("--file=D",))
    assert found["web"].options == (
        *("--cache-from=a", "--cache-from=b", "--no-cache", "--ssh=default", "--ssh=git=/app/key"),
        *("--file=/app/web/../Web.dockerfile", "--platform=linux/amd64,linux/arm64"),
        *("--build-context=lib=/app/lib", "--build-context=os=docker-image://os"),
        *('--secret=id=key,"src=/app/a,b"', "--secret=id=npm,env=COVEY_BUILD_SECRET_0"),
    )
    assert found["web"].bases == (("up", "base"),)
    assert found["web"].secrets == (("COVEY_BUILD_SECRET_0", "hunter2"),)
    assert "hunter2" not in repr(found)


@pytest.mark.parametrize(
    ("section", "problem"),
    [
        ({"squash": True}, "web.build.squash: cannot be passed to docker build"),
        ({"secrets": [{"source": "unset"}]}, '"UNSET", which is not set'),
        ({"secrets": [{"source": "outer"}]}, "is not on this machine"),
        ({"secrets": [{"source": "key", "uid": "1"}]}, "cannot have uid"),
        ({"additional_contexts": {"a": "service:web"}}, r"need one another \(web -> web\)"),
        ({"additional_contexts": {"a": "service:db"}}, "db.build: is missing"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_place(section, problem):
    with pytest.raises(InvalidManifest, match=f"^compose.yaml:.*{problem}"):
        builds(web=section)


@pytest.mark.parametrize(
    ("image", "registry", "repository"),
    [
        ("acme/web", None, "localhost/covey-build/shop-my-web"),
        (None, "r.test/team", "r.test/team/shop-my-web"),
        ("acme/web:1", "r.test", "r.test/acme/web"),
        ("other.test:5000/acme/web", "r.test", "r.test/acme/web"),
        ("r.test/team/web:1", "r.test/team", "r.test/team/web"),
    ],
)
def test_where_a_build_goes(image, registry, repository):
    assert repository_for("shop", "My_.Web", image, registry) == repository
    assert is_local_build(f"{repository}:1") == (registry is None)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("team", "no host"),
        ("", "no host"),
        ("https://r.test", "scheme"),
        ("r.test/A", "lower case"),
    ],
)
def test_a_registry_names_its_host(text, problem):
    with pytest.raises(ValueError, match=problem):
        check_registry(text)
