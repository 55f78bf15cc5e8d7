"""What the chart renders and refuses, with no cluster."""

import json
import re
import tomllib
from functools import cache

import pytest
from ruamel.yaml import YAML

from covey.agent.settings import AgentSettings
from covey.api.settings import ApiSettings
from covey.controllers.registry import CONTROLLER_NAMES
from covey.controllers.settings import ControllerSettings
from tests.support.helm.kubernetes import CHART, decoded, helm, output, render
from tests.support.helm.values import EVERYTHING, EXTERNAL, MONITORING, OFFICE, PEM
from tests.support.tls import shake_hands

DEFAULTS = YAML(typ="safe").load(CHART / "values.yaml")


@cache
def _render(values, release):
    return render(json.loads(values), release)


def rendered(values, *kinds, release="covey"):
    found = _render(json.dumps(values), release)
    return {item["metadata"]["name"]: item for item in found if item["kind"] in kinds}


def pods(values):
    found = rendered(values, "Deployment", "StatefulSet", "DaemonSet", "Job")
    return {name: workload["spec"]["template"] for name, workload in found.items()}


def variables(pod):
    [container] = pod["spec"]["containers"]
    return {entry["name"]: entry.get("value") for entry in container["env"]}


def secrets_in(part):
    return set(re.findall(r'(?:"secretKeyRef": {"name"|"secretName"): "([^"]+)"', json.dumps(part)))


def selected(selector):
    def matches(labels):
        expressions = selector.get("matchExpressions", [])
        return selector["matchLabels"].items() <= labels.items() and all(
            labels[expression["key"]] in expression["values"] for expression in expressions
        )

    return {name for name, pod in pods(EVERYTHING).items() if matches(pod["metadata"]["labels"])}


@pytest.mark.parametrize("values", [{}, EVERYTHING, EXTERNAL])
def test_lint_finds_nothing(values):
    assert "WARNING" not in output(helm("lint", "--strict", CHART, values=values))


def test_the_chart_installs_this_version():
    project = tomllib.loads((CHART.parents[1] / "pyproject.toml").read_text())["project"]
    assert YAML(typ="safe").load(CHART / "Chart.yaml")["appVersion"] == project["version"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 3}, "replicas"),
        ({"region": "East"}, "region"),
        ({"controllers": {"overrides": {"schedular": {}}}}, "schedular"),
        ({"controllers": {"lease": "6"}}, "lease"),
        ({"credentials": {"adminToken": {"value": "hunter2"}}}, "adminToken"),
        ({"agent": {"allow": ["process"]}}, "allow"),
        ({"agent": {"network": "overlay"}}, "network"),
        ({"network": {"taskRange": "10.200.0.0"}}, "taskRange"),
        ({"redis": {"external": {"url": "redis://:password@a"}}}, "url"),
        ({"redis": {"external": {"url": "redis://a"}}}, "credentials.redisPassword.existingSecret"),
        ({"redis": {"external": {"waitForReplicas": 1}}}, "need a url"),
        ({"nats": {"external": {"feedReplicas": 3}}}, "one server"),
        ({"nats": {"publicUrls": ["nats://a:4222"]}}, "must begin with tls://"),
        ({"peers": EVERYTHING["peers"]}, "nats.publicUrls"),
        (EVERYTHING | {"region": "west"}, "is this region"),
        ({"peers": [{"name": "west", "url": "https://a"}]}, "token"),
        ({"tls": {"trust": {"existingSecret": "a", "extra": PEM}}}, "replaces"),
        ({"tls": {"ca": {"existingSecret": "absent"}}}, "create it first"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"ingress": {"enabled": True, "host": "a"}, "tls": {"api": {"enabled": False}}}, "clear"),
        ({"monitoring": {"serviceMonitor": {"enabled": True}}}, "viewer's token"),
    ],
)
def test_values_that_cannot_work_are_refused(values, named):
    done = helm("template", "covey", CHART, values=values)
    assert done.returncode != 0
    assert named in done.stderr


def test_each_controller_has_standbys_and_a_budget_that_lets_a_node_drain():
    replicas = {
        name.removeprefix("covey-"): deployment["spec"]["replicas"]
        for name, deployment in rendered(EVERYTHING, "Deployment").items()
    }
    assert replicas == dict.fromkeys(["api", *CONTROLLER_NAMES], 2) | {"dispatcher": 3, "reaper": 1}
    budgets = rendered(EVERYTHING, "PodDisruptionBudget")
    assert set(budgets) == {f"covey-{name}" for name in replicas if name != "reaper"}
    for name, budget in budgets.items():
        assert selected(budget["spec"]["selector"]) == {name}


@pytest.mark.parametrize("values", [EVERYTHING, EXTERNAL, {"tls": {"api": {"enabled": False}}}])
def test_every_variable_is_a_setting(values):
    readers = {"api": ApiSettings, "agent": AgentSettings}
    readers |= dict.fromkeys(("scheduler", "allocator"), ControllerSettings)
    for name, settings in readers.items():
        if pod := pods(values).get(f"covey-{name}"):
            known = {f"COVEY_{field.upper()}" for field in (*settings.model_fields, "env_file")}
            assert {name for name in variables(pod) if name.startswith("COVEY_")} <= known


def test_the_allocator_gets_the_networks_values():
    given = variables(pods({"network": {"encryption": False, "port": 7800}})["covey-allocator"])
    assert (given["COVEY_NETWORK_ENCRYPTION"], given["COVEY_NETWORK_PORT"]) == ("false", "7800")
    for name in ("task_range", "subnet_prefix", "service_range"):
        assert given[f"COVEY_{name.upper()}"] == str(ControllerSettings.model_fields[name].default)


@pytest.mark.parametrize(("network", "mesh"), [("auto", True), ("mesh", True), ("engine", False)])
def test_only_an_agent_that_may_join_the_mesh_has_its_privileges_and_a_keeper(network, mesh):
    found = pods({"agent": {"enabled": True, "network": network}})
    agent = found["covey-agent"]["spec"]
    security = agent["containers"][0]["securityContext"]
    assert variables(found["covey-agent"])["COVEY_NETWORK"] == network
    assert ("covey-keeper" in found, agent.get("hostPID", False)) == (mesh, mesh)
    assert ("NET_ADMIN" in security["capabilities"]["add"]) == mesh
    assert ("appArmorProfile" in security) == mesh
    if mesh:
        keeper = found["covey-keeper"]["spec"]
        assert not secrets_in(keeper)
        assert "privileged" not in keeper["containers"][0]["securityContext"]
        assert all(volume in agent["volumes"] for volume in keeper["volumes"])


def test_a_privileged_keeper_does_not_forbid_escalation_which_kubernetes_would_refuse():
    keeper = pods({"agent": {"enabled": True, "privilegedKeeper": True}})["covey-keeper"]
    security = keeper["spec"]["containers"][0]["securityContext"]
    assert (security["privileged"], security["allowPrivilegeEscalation"]) == (True, True)


def test_an_older_kubernetes_gets_apparmors_annotation():
    values = {"agent": {"enabled": True}}
    text = output(helm("template", "covey", CHART, "--kube-version=1.29.0", values=values))
    assert "apparmor.security.beta.kubernetes.io/agent: unconfined" in text
    assert "appArmorProfile" not in text


def test_an_agent_holds_only_the_agents_password():
    assert secrets_in(pods(EVERYTHING)["covey-agent"]) == {"covey-nats-agent-password"}
    assert "COVEY_SHARE_JOIN_TOKEN" in variables(pods(EVERYTHING)["covey-dispatcher"])
    given = {"agent": {"enabled": True, "joinToken": {"existingSecret": "join"}}}
    assert secrets_in(pods(given)["covey-agent"]) == {"covey-nats-agent-password", "join"}
    assert "COVEY_SHARE_JOIN_TOKEN" not in variables(pods(given)["covey-dispatcher"])


def test_no_pod_holds_the_authoritys_key_and_only_two_the_secrets_key():
    assert "covey-ca-tls" in rendered(EVERYTHING, "Secret")
    assert "covey-ca-tls" not in secrets_in(pods(EVERYTHING))
    holders = {n for n, pod in pods(EVERYTHING).items() if "covey-secrets-key" in secrets_in(pod)}
    assert holders == {"covey-api", "covey-dispatcher"}


def test_with_existing_secrets_every_render_is_the_same():
    own = {"existingSecret": "own"}
    values = EVERYTHING | {
        "credentials": dict.fromkeys(DEFAULTS["credentials"], own),
        "tls": dict.fromkeys(("api", "redis", "nats", "trust"), own),
    }
    first, second = (output(helm("template", "covey", CHART, values=values)) for _ in range(2))
    assert first == second
    assert "kind: Secret" not in first
    assert secrets_in(pods(values)) == {"own", "west"}


def test_external_servers_replace_the_bundled_ones():
    assert not rendered(EXTERNAL, "StatefulSet")
    relay = variables(pods(EXTERNAL)["covey-relay"])
    assert relay["COVEY_REDIS_URL"] == "rediss+sentinel://:$(REDIS_PASSWORD)@a:26379,b:26379/covey"
    login = "tls://control:$(NATS_CONTROL_PASSWORD)"
    assert relay["COVEY_NATS_URL"] == f"{login}@a:4222,{login}@b:4222"
    assert (relay["COVEY_REDIS_REPLICAS"], relay["COVEY_EVENTS_REPLICAS"]) == ("1", "3")


@pytest.mark.parametrize(("given", "passed"), [({}, None), ({"waitForReplicas": 0}, "0")])
def test_the_wait_for_replicas_is_left_to_covey_unless_it_is_given(given, passed):
    values = EXTERNAL | {"redis": {"external": {"url": "redis+sentinel://a/covey"} | given}}
    assert variables(pods(values)["covey-api"]).get("COVEY_REDIS_REPLICAS") == passed


def test_pods_and_services_take_both_families():
    assert variables(pods(EVERYTHING)["covey-api"])["COVEY_LISTEN"] == "[::]:7700"
    assert variables(pods(EVERYTHING)["covey-relay"])["COVEY_METRICS_LISTEN"] == "[::]:7701"
    for name in ("covey-api", "covey-nats"):
        assert rendered(EVERYTHING, "Service")[name]["spec"]["ipFamilyPolicy"] == "PreferDualStack"


def test_a_permission_may_be_for_one_namespace():
    values = {"agent": {"enabled": True, "allow": ["privileged:team-a", "host-paths"]}}
    assert variables(pods(values)["covey-agent"])["COVEY_ALLOW"] == "privileged:team-a,host-paths"


@pytest.mark.parametrize("server", ["api", "redis", "nats"])
def test_the_generated_certificates_pass_strict_verification(server, tmp_path):
    secrets = rendered(EVERYTHING, "Secret")
    ca, pair = (decoded(secrets[f"covey-{name}-tls"]) for name in ("ca", server))
    seen = shake_hands(ca["tls.crt"], pair["tls.crt"], pair["tls.key"], tmp_path)
    assert ("DNS", f"covey-{server}") in seen["subjectAltName"]


def test_the_documented_values_for_external_servers_render():
    page = (CHART.parents[1] / "docs/operate/helm.md").read_text()
    section = page.split("## External Redis and NATS")[1]
    values = YAML(typ="safe").load(section.split("```yaml")[1].split("```")[0])
    assert not rendered(values, "StatefulSet")
    assert {"my-redis", "my-nats-control", "my-nats-agent"} <= secrets_in(pods(values))


def test_policies_admit_only_those_who_need_each_port():
    def admitted(name):
        spec = rendered(EVERYTHING, "NetworkPolicy")[f"covey-{name}"]["spec"]
        [rule] = spec["ingress"]
        for target in selected(spec["podSelector"]):
            [container] = pods(EVERYTHING)[target]["spec"]["containers"]
            assert rule["ports"][0]["port"] == container["ports"][0]["containerPort"]
        ours = [selected(peer["podSelector"]) for peer in rule["from"] if "podSelector" in peer]
        others = [peer for peer in rule["from"] if "podSelector" not in peer]
        return selected(spec["podSelector"]), set().union(*ours), others

    controllers = {f"covey-{name}" for name in CONTROLLER_NAMES}
    joins = set(rendered(EVERYTHING, "Job"))
    assert admitted("redis") == ({"covey-redis"}, {"covey-api", *controllers}, [])
    assert admitted("nats") == ({"covey-nats"}, {"covey-api", *controllers}, [OFFICE])
    assert admitted("api") == ({"covey-api"}, joins, [OFFICE, MONITORING])
    assert admitted("controllers") == (controllers, set(), [MONITORING])


def test_prometheus_gets_the_shipped_files_and_the_labels_that_they_need():
    [rules] = rendered(EVERYTHING, "PrometheusRule").values()
    assert rules["spec"] == YAML(typ="safe").load(CHART / "files" / "alerts.yml")
    dashboard = rendered(EVERYTHING, "ConfigMap")["covey-dashboard"]["data"]["covey.json"]
    assert dashboard == (CHART / "files" / "dashboard.json").read_text()
    for name, job in {"covey-api": "covey-api", "covey-metrics": "covey-processes"}.items():
        monitor = rendered(EVERYTHING, "ServiceMonitor")[name]
        service = rendered(EVERYTHING, "Service")[name]
        [endpoint] = monitor["spec"]["endpoints"]
        assert monitor["metadata"]["labels"]["release"] == "prometheus"
        wanted = monitor["spec"]["selector"]["matchLabels"]
        assert wanted.items() <= service["metadata"]["labels"].items()
        assert endpoint["port"] == service["spec"]["ports"][0]["name"]
        assert endpoint["honorLabels"]
        labels = {rule["targetLabel"]: rule["replacement"] for rule in endpoint["relabelings"]}
        assert labels == {"job": job, "region": "east"}
        assert ("authorization" in endpoint) == (job == "covey-api")


def test_the_longest_release_name_gives_names_that_fit():
    kinds = ("Deployment", "Service", "Job", "StatefulSet")
    names = rendered(EVERYTHING, *kinds, release="a" * 53)
    assert len(names) == len(rendered(EVERYTHING, *kinds))
    assert max(map(len, names)) <= 63
