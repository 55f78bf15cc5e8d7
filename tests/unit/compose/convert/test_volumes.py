import os

import pytest

from covey.compose.convert.converter import bind_key
from covey.compose.load.loader import load
from covey.schemas.manifest.problems import Problem
from covey.schemas.objects.secrets import MAX_VALUE_BYTES
from tests.support.conversions import conversion, notices, one_service, refusal, specs, web


@pytest.fixture
def project(tmp_path):
    for name in ("site/index.html", "run.sh", "kept/.gitkeep", "app.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x")
    (tmp_path / "run.sh").chmod(0o775)
    return tmp_path


def test_named_volumes_are_shared_and_anonymous_ones_the_slots():
    rest = "volumes: {db_data: , old: {external: true}, n: {name: My_files}}"
    keys = "volumes: ['db_data:/a', 'old:/b:ro', 'n:/c', /var/lib/x]"
    assert web(keys, rest)["task"]["volumes"] == [
        {"name": "db-data", "path": "/a", "shared": True},
        {"name": "old", "path": "/b", "shared": True, "readOnly": True},
        {"name": "my-files", "path": "/c", "shared": True},
        {"name": "anonymous-var-lib-x", "path": "/var/lib/x"},
    ]
    elsewhere = web(keys, rest, namespace="prod")["task"]["volumes"]
    assert [each["name"] for each in elsewhere[:3]] == ["shop-db-data", "old", "my-files"]
    assert "starts empty" in notices(one_service(keys, rest))[0]


def test_two_volumes_never_become_one():
    text = one_service("volumes: ['a_b:/a', 'a-b:/b']", "volumes: {a_b: , a-b: }")
    assert "would both be called" in refusal(text)


def test_a_volume_for_each_slot_is_the_slots_own():
    spec = web(
        "volumes: ['data:/data'], deploy: {update_config: {order: start-first}}",
        "volumes: {data: {name: 'data-{{.Task.Slot}}'}}",
    )
    assert spec == {"task": {"image": "app", "volumes": [{"name": "data", "path": "/data"}]}}


def test_the_local_drivers_options():
    keys = "volumes: ['v:/v']"
    bound = web(keys, "volumes: {v: {driver_opts: {type: none, o: bind, device: /srv}}}")
    assert bound["task"]["volumes"] == [{"host": "/srv", "path": "/v"}]
    memory = web(keys, "volumes: {v: {driver_opts: {type: tmpfs, device: tmpfs, o: size=8m}}}")
    assert memory["task"]["tmpfs"] == ["/v:exec,size=8m"]
    for other in ("driver: rexray", "driver_opts: {type: nfs, o: addr=x, device: ':/x'}"):
        assert "mount the storage" in refusal(one_service(keys, f"volumes: {{v: {{{other}}}}}"))


def test_a_relative_file_and_a_read_only_directory_are_uploaded(project):
    found = specs(one_service("volumes: ['./run.sh:/run.sh', './site/:/www:ro']"), project)
    assert found["bind-run-sh"] == {"file": str(project / "run.sh"), "allowEmpty": True}
    assert found["bind-site"]["directory"] == str(project / "site")
    assert found["web"]["task"]["secrets"] == [
        {"name": "bind-run-sh", "file": "/run.sh", "mode": "0755"},
        {"name": "bind-site", "directory": "/www"},
    ]


def test_missing_and_empty_directories_become_volumes_that_nest(project):
    text = one_service("volumes: ['./data:/a', './data/sub:/b:ro', './kept:/c', '../data:/d']")
    assert specs(text, project)["web"]["task"]["volumes"] == [
        {"name": "bind-data", "path": "/a", "shared": True},
        {"name": "bind-data", "path": "/b", "shared": True, "subPath": "sub", "readOnly": True},
        {"name": "bind-kept", "path": "/c", "shared": True},
        {"name": "bind-up-data", "path": "/d", "shared": True},
    ]
    assert any('"./data" is missing or empty' in each for each in notices(text, project))


@pytest.mark.parametrize(
    ("mounts", "way_out"),
    [
        ("'./site:/www'", "--bind site=copy"),
        ("'./site:/a:ro', './site:/b'", "--bind site=volume"),
        ("'./nginx.conf:/etc/x:ro'", "does not exist, and looks like a file"),
        ("'./app.db:/app.db'", "keep it in a named volume"),
        ("'./pipe:/pipe'", "--bind pipe=host"),
        ("{type: bind, source: ./x, target: /x, bind: {create_host_path: false}}", "create it"),
    ],
)
def test_a_bind_that_could_lose_something_is_refused(project, mounts, way_out):
    os.mkfifo(project / "pipe")
    assert way_out in refusal(one_service(f"volumes: [{mounts}]"), project)


@pytest.mark.parametrize(
    ("choice", "field", "key"),
    [
        ("copy", "secrets", "directory"),
        ("volume", "volumes", "shared"),
        ("host", "volumes", "host"),
    ],
)
def test_the_user_chooses_for_a_writable_directory(project, choice, field, key):
    binds = {"site": choice, "gone": "host"}
    result = conversion(one_service("volumes: ['./site:/www']"), project, binds=binds)
    assert key in result.documents[-1]["spec"]["task"][field][0]
    assert (result.problems, result.binds) == ([], {"site": choice})


def test_a_path_has_one_key(tmp_path):
    loaded = load([(str(tmp_path / "c.yaml"), one_service("").encode())], environment={})
    assert {bind_key(loaded, each) for each in ("./data", "data/", f"{tmp_path}/data")} == {"data"}


def test_an_absolute_bind_is_the_nodes_even_if_it_exists_here(project):
    task = web(f"volumes: ['{project}/run.sh:/x:ro']", directory=project)["task"]
    assert task["volumes"] == [{"host": f"{project}/run.sh", "path": "/x", "readOnly": True}]


def test_what_is_too_large_to_upload_gets_the_way_out(project):
    (project / "big.bin").write_bytes(bytes(MAX_VALUE_BYTES + 1))
    assert "--bind big.bin=host" in refusal(one_service("volumes: ['./big.bin:/x:ro']"), project)
    result = conversion(one_service("volumes: ['./site:/x:ro']"), project)
    located = result.locate(Problem(path="spec.directory", message="is too large", document=0))
    assert located.path == "services.web.volumes[0]"
    assert located.message.endswith("--bind site=host")


def test_secrets_and_configs(project):
    found = specs(
        """
        services:
          web:
            image: app
            secrets: [db_password, {source: key, target: k, gid: "5", mode: 0440}]
            configs: [motd]
        secrets:
          db_password: {environment: PASSWORD}
          key: {external: true, name: tls_key}
          unused: {file: ./absent}
        configs:
          motd: {content: "", name: motd-v2}
        """,
        project,
    )
    task = found.pop("web")["task"]
    assert found == {
        "db-password": {"variable": "PASSWORD"},
        "motd": {"text": "", "allowEmpty": True},
    }
    assert task["secrets"] == [
        {"name": "db-password", "file": "/run/secrets/db_password", "mode": "0444"},
        {"name": "tls-key", "file": "/run/secrets/k", "mode": "0440", "owner": "0:5"},
    ]
    assert task["configs"] == [{"name": "motd", "file": "/motd", "mode": "0444"}]


@pytest.mark.parametrize(
    ("keys", "paths"),
    [
        ("image: 'postgres:17'", ["/var/lib/postgresql"]),
        ("image: docker.io/library/mariadb, command: mysqld --x", ["/var/lib/mysql"]),
        ("image: postgres, volumes: ['/srv:/var/lib/postgresql/data']", []),
        ("image: postgres, environment: [PGDATA=/pg]", []),
        ("image: postgres, command: psql", []),
        ("image: mysql, tmpfs: /var/lib/mysql", []),
        ("image: bitnami/mysql", []),
    ],
)
def test_a_database_with_no_volume_keeps_its_data(keys, paths):
    volumes = specs(f"services: {{db: {{{keys}}}}}")["db"]["task"].get("volumes", [])
    assert [each["path"] for each in volumes if "name" in each] == paths


def test_selinux_is_mentioned_only_for_a_nodes_own_files(tmp_path):
    (tmp_path / "a").write_text("a")
    (notice,) = notices(one_service("volumes: ['./a:/a:ro,z', '/b:/b:ro,z']"), tmp_path)
    assert notice.startswith("services.web.volumes[1].bind.selinux")
