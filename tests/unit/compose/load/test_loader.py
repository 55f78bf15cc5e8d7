"""What Compose's `config` cannot vouch for: messages, origins, and where the loader differs."""

import pytest

from covey.compose.project import Origin
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import read_manifests
from tests.support.compose_files import load_files, load_texts, messages


@pytest.fixture(autouse=True)
def in_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def web(keys, rest=""):
    return load_texts(f"services:\n  web: {{image: web, {keys}}}\n{rest}")


def test_all_problems_come_at_once_and_the_rest_is_kept():
    project = load_texts("""
        services:
          web:
            imgae: web
            ports: ["80:80", "http:80"]
            replicas: 2
            volumes: [dta:/data, logs/web:/logs, data:/kept]
            depends_on: [cache]
          db:
            user: db
        volumes:
          data:
    """)
    assert messages(project.problems) == [
        '1.yaml:3: services.web.imgae: unknown key; did you mean "image"?',
        '1.yaml:4: services.web.ports[1]: "http:80" has a port that is not a number '
        "from 0 to 65535",
        "1.yaml:5: services.web.replicas: unknown key; it belongs under deploy",
        '1.yaml:6: services.web.volumes[0]: the volume "dta" is not defined; did you mean "data"?',
        '1.yaml:6: services.web.volumes[1]: the volume "logs/web" is not defined; '
        "start a path with ./",
        '1.yaml:7: services.web.depends_on: the service "cache" is not defined; define it',
        "1.yaml:8: services.db: has neither an image nor a build; add one",
    ]
    service = project.data["services"]["web"]
    assert [port["target"] for port in service["ports"]] == [80]
    assert [mount["target"] for mount in service["volumes"]] == ["/kept"]
    assert "depends_on" not in service


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("ports: ['1-2:3-5']", "ranges of different lengths"),
        ("ports: ['host:1:2']", "not IPv4 or IPv6"),
        ("ports: [{published: 80}]", "ports[0].target: is required"),
        ("ports: [{target: http}]", "not a number"),
        ("ports: 80", "must be a list"),
        ("volumes: [':/data']", "an empty part"),
        ("volumes: ['./data:ro']", "has no target"),
        ("volumes: ['C:\\data:/data']", "Windows path"),
        ("volumes: [{type: bnd, source: a, target: /a}]", 'did you mean "bind"?'),
        ("volumes: [{type: bind, target: /a}]", "needs a source"),
        ("environment: [A=b: c]", "quote it"),
        ("environment: ['A =b']", "a space after its name"),
        ("hostname: {{.Node.ID}}", "put quotes around"),
        ("command: 'a \"b'", "not closed"),
        ("command: [a, [b]]", "must be a single value"),
        ("mem_limit: lots", "not a size"),
        ("stop_grace_period: 10", "write it with a unit"),
        ("read_only: maybe", "not true or false"),
        ("ulimits: {nofile: {soft: 1}}", "nofile.hard: is required"),
        ("healthcheck: {test: [curl]}", "must start with CMD"),
        ("scale: 2, deploy: {replicas: 3}", "differs from deploy.replicas"),
        ("network_mode: host, networks: [default]", "cannot go with network_mode"),
        ("networks: [back]", 'the network "back" is not defined'),
        ("secrets: [key]", 'the secret "key" is not defined'),
        ("configs: [key]", 'the config "key" is not defined'),
        ("links: [db]", 'the service "db" is not defined'),
        ("depends_on: [web]", "cycle, web -> web"),
        ("extends: web", "leads back to this service"),
        ("extends: wbe", 'did you mean "web"?'),
        ("env_file: [{required: false}]", "path: is required"),
        ("user: !custom a", "a tag, which is not allowed"),
    ],
)
def test_a_mistake_gets_one_message(keys, expected):
    project = web(keys)
    (message,) = messages(project.problems)
    assert message.startswith("1.yaml:2: services.web")
    assert expected in message
    assert project.data["services"]["web"]["image"] == "web"


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("secrets: {key: }", "has no source"),
        ("secrets: {key: {file: a, environment: A}}", "cannot go with file"),
        ("secrets: [key]", "must be a mapping"),
        ("secrets: {key: {file: a}}\nvolumes: {a: {external: true, driver: b}}", "with external"),
        ("secrets: {key: {file: a}, 'a b': {file: a}}", "not a valid name"),
        ("include: [missing.yaml]", "No such file"),
        ("include: ['oci://example.test/app']", "is not fetched"),
    ],
)
def test_a_mistake_at_the_top_is_not_repeated_where_it_is_used(rest, expected):
    (message,) = messages(web("secrets: [key]", rest).problems)
    assert expected in message


def test_scalars_stay_as_they_were_written():
    values = {"A": "1.10", "B": "010", "C": "True", "D": "2020-01-01", "E": "22:22"}
    written = ", ".join(f"{key}: {value}" for key, value in values.items())
    service = web(f"environment: {{{written}}}, labels: {{{written}}}").data["services"]["web"]
    assert service["environment"] == service["labels"] == values


@pytest.mark.parametrize("mode", ["0440", "0o440", "'440'", "440", "288"])
def test_a_mode_is_what_its_writer_meant(mode):
    project = web(f"secrets: [{{source: key, mode: {mode}}}]", "secrets: {key: {file: key}}")
    assert project.data["services"]["web"]["secrets"][0]["mode"] == "0440"


def test_a_command_ends_at_a_shell_s_operator_with_a_warning():
    project = web("command: migrate && serve")
    assert project.data["services"]["web"]["command"] == ["migrate"]
    assert "sh -c" in project.warnings[0].message


def test_a_bind_remembers_how_its_source_was_written(tmp_path):
    text = "services: {web: {image: web, volumes: [$DATA/a:/a, ~/b:/b, /c:/c]}}"
    project = load_texts(text, environment={"DATA": ".", "HOME": "/home/me"})
    mounts = project.data["services"]["web"]["volumes"]
    assert [(mount["x-written"], mount["source"]) for mount in mounts] == [
        ("./a", str(tmp_path / "a")),
        ("~/b", "/home/me/b"),
        ("/c", "/c"),
    ]


def test_each_value_is_traced_to_its_file_and_line():
    project = load_files(
        {
            "compose.yaml": """
                include: [db/compose.yaml]
                services:
                  web:
                    extends: {file: base.yaml, service: base}
                    ports:
                      - 81-82:81-82
                    links: [db]
            """,
            "override.yaml": "services:\n  web:\n    environment:\n      - A=1\n      - B=2",
            "base.yaml": "services:\n  base:\n    image: a\n    ports: [80]\n    env_file: a.env",
            "a.env": "B=0\n\nC=0",
            "db/compose.yaml": "x-a: &a\n  image: db\nservices:\n  db:\n    <<: *a",
        }
    )
    assert project.problems == ()
    expected = {
        ("web",): ("compose.yaml", 3),
        ("web", "image"): ("base.yaml", 3),
        ("web", "ports", 0, "target"): ("base.yaml", 4),
        ("web", "ports", 2, "published"): ("compose.yaml", 6),
        ("web", "depends_on", "db", "condition"): ("compose.yaml", 7),
        ("web", "environment", "B"): ("override.yaml", 5),
        ("web", "environment", "C"): ("a.env", 3),
        ("web", "deploy", "replicas"): ("compose.yaml", 3),
        ("db", "image"): ("db/compose.yaml", 2),
    }
    for path, origin in expected.items():
        assert project.locate(("services", *path)) == Origin(*origin), path


def test_cycles_across_files_are_named():
    project = load_files(
        {
            "compose.yaml": "include: [a.yaml]\n"
            "services: {web: {extends: {file: b.yaml, service: b}}}",
            "a.yaml": "include: [compose.yaml]",
            "b.yaml": "services: {b: {extends: {file: c.yaml, service: c}}}",
            "c.yaml": "services: {c: {extends: {file: b.yaml, service: b}}}",
        }
    )
    assert [(each.file, "cycle" in each.message) for each in project.problems] == [
        ("a.yaml", True),
        ("c.yaml", True),
    ]


def test_two_includes_that_disagree_get_a_warning():
    files = {f"{name}.yaml": f"services: {{db: {{image: {name}}}}}" for name in "ab"}
    project = load_files(files | {"compose.yaml": "include: [a.yaml, b.yaml]"})
    assert project.data["services"]["db"]["image"] == "a"
    assert str(project.warnings[0]).startswith(
        "b.yaml:1: services.db: is also included from a.yaml"
    )


def test_profiles():
    text = "services:\n  web: {image: web, depends_on: [db]}\n  db: {image: db, profiles: [data]}"
    without = load_texts(text)
    assert without.inactive == ("db",)
    assert '"db" is only in the profile data' in without.problems[0].message
    for chosen in ("data", "*"):
        project = load_texts(text, profiles=[chosen], environment={"COMPOSE_PROFILES": "other"})
        assert (project.inactive, project.problems) == ((), ())
    (warning,) = load_texts(text, profiles=["daat"]).warnings
    assert warning.message == 'no service has the profile "daat"; did you mean "data"?'


def test_a_syntax_error_is_raised_only_for_the_first_file():
    with pytest.raises(InvalidManifest, match=r"1\.yaml:1: not valid YAML"):
        load_texts("services: [")
    project = load_texts("services: {web: {networks: [back]}}", "networks: [")
    assert [problem.file for problem in project.problems] == ["2.yaml"]


def test_a_native_manifest_still_takes_no_tags():
    with pytest.raises(InvalidManifest, match="a tag, which is not allowed"):
        read_manifests([("web.yaml", b"kind: Service\nspec: !reset {}")])
