"""What the commands make of Compose files before they need a cluster."""

import json
from pathlib import Path

import pytest

from covey.cli.inputs.flags import FileFlags
from covey.cli.inputs.loading import load_application
from covey.cli.session import Session
from tests.support.cli.command import job

SHOP = """\
name: My_Shop
services:
  web:
    image: web:${TAG:-1}
    environment: {TEMPLATE: "{{.Vars.X}}", NUMBER: "010", WORD: "no"}
    secrets: [login, token]
secrets:
  login: {file: ./login.txt}
  token: {environment: TOKEN}
"""


@pytest.fixture
def shop(offline, monkeypatch):
    monkeypatch.setattr("covey.cli.inputs.deployed.DeployedStack.staying", lambda *_, **__: {})
    Path("app").mkdir()
    files = {"shop.yaml": SHOP, "login.txt": "hunter2", ".env": "TOKEN=hunter3\n"}
    for name, text in files.items():
        Path("app", name).write_text(text)
    return "app/shop.yaml"


def load(*files, namespace=None, **flags):
    with Session(None) as session:
        given = FileFlags(**flags)
        return load_application(files, namespace, given, session, prune=False, push=False)


def test_what_convert_prints_is_what_apply_sends_and_has_no_secret(offline, shop):
    for flags in ((), ("-o", "json")):
        result = offline("convert", "-f", shop, *flags)
        assert (result.code, "hunter" in result.out) == (0, False)
        Path("converted").write_text(result.out)
        assert load("converted", var_file=["app/.env"]).manifests == load(shop).manifests


def test_the_name_comes_from_the_flag_or_the_file_and_is_the_namespace(offline, shop):
    def place(**flags):
        found = load(shop, **flags)
        return found.stack["name"], {each.metadata.namespace for each in found.manifests}

    assert place() == ("my-shop", {"my-shop"})
    assert place(stack="live") == ("live", {"live"})
    assert place(namespace="team") == ("my-shop", {"team"})
    Path(shop).write_text(SHOP.partition("\n")[2])
    for verb in ("apply", "plan", "delete"):
        result = offline(verb, "-f", shop)
        assert (result.code, "the stack has no name; add --stack" in result.err) == (1, True)


def test_convert_makes_up_no_name_for_files_that_have_none(offline):
    text = "services: {db: {image: x, volumes: ['data:/data']}}\nvolumes: {data: }"
    (db,) = json.loads(offline("convert", "-f", "-", "-o", "json", input=text).out)["items"]
    assert db["metadata"]["namespace"] == "default"
    assert db["spec"]["task"]["volumes"][0]["name"] == "data"


def test_a_name_with_a_missing_variable_names_no_stack(offline, shop):
    Path(shop).write_text(SHOP.replace("My_Shop", "shop${SUFFIX}"))
    for verb in ("apply", "delete"):
        result = offline(verb, "-f", shop)
        assert (result.code, "name: has a variable that is not set" in result.err) == (1, True)


@pytest.mark.parametrize("first_use", ["", "x-release: ${RELEASE}\n"])
def test_a_refusal_names_the_variables_that_are_not_set(offline, shop, first_use):
    Path(shop).write_text(first_use + SHOP.replace("${TAG:-1}", "${RELEASE}"))
    for verb in ("apply", "convert"):
        result = offline(verb, "-f", shop)
        assert (result.code, result.err.count("the variable RELEASE is not set")) == (1, 1)


def test_a_verb_of_docker_leads_to_the_command_for_it(offline):
    result = offline("down")
    assert (result.code, "use `covey delete stack NAME`" in result.err) == (2, True)


def test_manifests_beside_a_compose_file_join_its_stack(shop):
    Path("seed.json").write_text(job())
    found = load(shop, "seed.json", var=["TAG=7"])
    assert found.manifests[-1].metadata.key == "my-shop/seed"
    assert found.manifests[-2].spec.task.image == "web:7"


def test_all_problems_come_at_once_and_without_a_cluster(offline, shop):
    Path("app/login.txt").unlink()
    Path(shop).write_text(
        SHOP.replace("    secrets: [", "    imgae: x\n    volumes: [.:/src]\n    secrets: [")
    )
    Path("seed.json").write_text(job(cuont=2))
    result = offline("apply", "-f", shop, "-f", "seed.json")
    places = [line.split(": ")[:2] for line in result.err.splitlines()]
    assert (result.code, places) == (
        1,
        [
            ["app/shop.yaml:6", "services.web.imgae"],
            ["app/shop.yaml:7", "services.web.volumes[0]"],
            ["app/shop.yaml:10", "secrets.login.file"],
            ["seed.json:1", "spec.cuont"],
        ],
    )


def test_a_directory_of_several_compose_files_has_no_order(offline, shop):
    assert load("app").stack["name"] == "my-shop"
    Path("app/live.yaml").write_text("services: {web: {image: web}}")
    result = offline("apply", "-f", "app")
    assert (result.code, "name each that you mean" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("app/shop.yaml --bind data=keep", "use copy, volume or host"),
        ("app/shop.yaml --bind data=copy", 'no service binds the relative path "data"'),
        ("app/shop.yaml --image web", "--image takes SERVICE=REF"),
        ("app/shop.yaml --image web=", "is empty"),
        ("app/shop.yaml --registry localhost:5000", "add --build"),
        ("app/shop.yaml --if-generation 1", "not with a stack"),
        ("seed.json --prune", "add --stack NAME"),
        ("seed.json --env-file app/.env", "manifests take --var-file"),
        ("seed.json --stack My_Shop", "not a valid name"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(offline, shop, arguments, message):
    Path("seed.json").write_text(job())
    result = offline("apply", "-f", *arguments.split())
    assert (result.code, message in result.err) == (2, True), result


@pytest.mark.parametrize("verb", ["apply", "delete", "convert"])
@pytest.mark.parametrize("flag", ["--stack", "-n"])
def test_an_empty_flag_does_not_fall_back_on_the_files_name(offline, shop, verb, flag):
    result = offline(verb, "-f", shop, flag, "")
    assert (result.code, result.err.startswith(f"{flag}: ")) == (2, True), result


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--env-file", "stagign.env"), "stagign.env"),
        (("--env-file", "broken.env"), "broken.env:1"),
        (("-f", "broken.yaml"), "broken.yaml:"),
        (("-f", "outdated.yaml"), "no cluster"),
    ],
)
def test_no_stack_is_deleted_while_its_name_is_in_doubt(offline, shop, flags, message):
    Path("broken.env").write_text("A='open\nCOMPOSE_PROJECT_NAME=staging\n")
    Path("broken.yaml").write_text("name: staging\nservices: {web: [}\n")
    Path("outdated.yaml").write_text("services: {web: {imgae: web}}\n")
    result = offline("delete", "-f", shop, *flags)
    assert (result.code, message in result.err) == (1, True), result


def test_deleting_manifests_takes_no_env_file(offline):
    Path("seed.json").write_text(job())
    assert offline("delete", "-f", "seed.json", "--env-file", "a.env").code == 2


@pytest.mark.parametrize("text", ["hunter2", "PASSWORD:hunter2", "PASSWORD hunter2==", "=hunter2"])
def test_a_mistyped_variable_is_not_repeated(offline, shop, text):
    result = offline("plan", "-f", shop, "--var", "A=1", "--var", text)
    assert (result.code, "number 2" in result.err, "hunter" in result.err) == (2, True, False)


def test_a_directory_of_manifests_may_hold_its_variables(offline):
    Path("seed.json").write_text(job(name="{{.Vars.NAME}}"))
    Path("vars.yaml").write_text("NAME: fill")
    assert [m.metadata.name for m in load(".", var_file=["vars.yaml"]).manifests] == ["fill"]


def test_a_prune_spares_another_profiles_service_under_the_name_that_it_runs_as(shop):
    debug = "{image: debug, profiles: [debug], x-covey: {metadata: {name: tools}}}"
    Path("debug.yaml").write_text(f"services: {{debug: {debug}}}")
    assert "tools" in [m.metadata.name for m in load(shop, "debug.yaml", profile=["*"]).manifests]
    assert load(shop, "debug.yaml").stack["keep"] == ("tools",)


def test_a_manifest_that_is_commented_out_is_no_compose_file(offline):
    Path("seed.json").write_text(job())
    Path("composer.yaml").write_text("# kind: Service\n")
    assert (load(".").stack, len(load(".").manifests)) == (None, 1)
