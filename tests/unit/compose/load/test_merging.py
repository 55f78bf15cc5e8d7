import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.compose_files import load_texts, messages

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=30)

words = st.sampled_from(["a", "b", "c"])
variables = st.dictionaries(words, st.sampled_from(["", "1", "x=y"]))
services = st.fixed_dictionaries(
    {"image": words},
    optional={
        "environment": variables | variables.map(lambda d: [f"{k}={v}" for k, v in d.items()]),
        "command": st.lists(words, max_size=3),
        "cap_add": st.lists(words, max_size=3),
        "volumes": st.lists(st.builds("/{}:/{}".format, words, words), max_size=3),
        "ports": st.lists(st.sampled_from(["80", "80:80", "80:80/udp", "80-81:80-81"]), max_size=3),
        "read_only": st.booleans(),
        "deploy": st.fixed_dictionaries({"replicas": st.integers(0, 2)}),
    },
)


def file(service):
    return json.dumps({"services": {"web": service}})


def merged(*texts):
    project = load_texts(*texts)
    assert project.problems == ()
    return project.data["services"]["web"]


@SEEDED
@given(services)
def test_a_file_over_itself_changes_nothing(service):
    assert merged(file(service), file(service)) == merged(file(service))


@SEEDED
@given(services, services)
def test_each_key_merges_by_its_rule(first, second):
    base, over, both = merged(file(first)), merged(file(second)), merged(file(first), file(second))

    def mounts(service):
        return {mount["target"]: mount["source"] for mount in service.get("volumes", [])}

    def ports(service):
        return [tuple(sorted(port.items())) for port in service.get("ports", [])]

    assert both.get("environment", {}) == base.get("environment", {}) | over.get("environment", {})
    assert mounts(both) == mounts(base) | mounts(over)
    assert ports(both) == list(dict.fromkeys(ports(base) + ports(over)))
    assert set(both.get("cap_add", [])) == {*first.get("cap_add", []), *second.get("cap_add", [])}
    last = first | second
    assert both["command"] == last.get("command")
    assert both.get("read_only", False) == last.get("read_only", False)
    assert both.get("deploy", {}).get("replicas") == last.get("deploy", {}).get("replicas")


@SEEDED
@given(services, services, services)
def test_a_chain_of_extends_equals_the_files_in_order(first, second, third):
    chain = {"web": third | {"extends": "b"}, "b": second | {"extends": "a"}, "a": first}
    assert merged(json.dumps({"services": chain})) == merged(*map(file, (first, second, third)))


@SEEDED
@given(services, services)
def test_the_tags_hide_what_earlier_files_said(first, second):
    own = [f"{key}: !override {json.dumps(value)}" for key, value in second.items()]
    reset = [f"{key}: !reset null" for key in first if key not in second]
    text = f"services: {{web: {{{', '.join(own + reset)}}}}}"
    assert merged(file(first), text) == merged(file(second))


def test_covey_s_extension_is_merged_deeply_and_stays_text():
    project = load_texts(
        """
        services:
          base:
            x-covey: {update: {delay: 1s}, task: {command: [a, a], env: {VERSION: 1.10}}}
          web:
            extends: base
            x-covey: {update: {parallel: $N}, constraints: [a]}
        """,
        "services: {web: {x-covey: {task: {command: [b, b]}, constraints: [b]}}}",
        environment={"N": "02"},
    )
    assert messages(project.problems) == []
    assert project.data["services"]["web"]["x-covey"] == {
        "update": {"delay": "1s", "parallel": "02"},
        "task": {"command": ["b", "b"], "env": {"VERSION": "1.10"}},
        "constraints": ["a", "b"],
    }


def test_a_variable_is_reset_whichever_way_it_was_written():
    base = "services: {web: {image: web, environment: [A=1, B=2]}}"
    assert merged(base, "services: {web: {environment: {A: !reset }}}")["environment"] == {"B": "2"}
