import pytest

from tests.support.conversions import notices, refusal, specs


def with_vpn(app, vpn="", rest=""):
    return (
        "services:\n"
        f"  vpn: {{image: vpn, container_name: tunnel, ports: [80], volumes: [/state], {vpn}}}\n"
        f"  app: {{image: app, network_mode: 'service:vpn', {app}}}\n{rest}"
    )


@pytest.mark.parametrize("mode", ["service:vpn", "container:tunnel"])
def test_a_service_on_anothers_network_is_its_sidecar(mode):
    app = "environment: [A=1], volumes: [/state], stop_grace_period: 1m, depends_on: [db]"
    rest = "  db: {image: x}\n  client: {image: x, depends_on: [app]}"
    text = with_vpn(app, rest=rest).replace("service:vpn", mode)
    found = specs(text)
    assert found.keys() == {"vpn", "db", "client"}
    assert found["vpn"]["task"]["sidecars"] == {
        "app": {
            "image": "app",
            "env": {"A": "1"},
            "volumes": [{"name": "app-anonymous-state", "path": "/state"}],
        }
    }
    assert found["vpn"]["task"]["stop"] == {"grace": "1m"}
    assert found["vpn"]["dependsOn"] == {"db": "started"}
    assert found["client"]["dependsOn"] == {"vpn": "started"}
    (notice,) = notices(text)
    assert "a sidecar of vpn" in notice


def test_a_sidecars_route_is_an_endpoint_of_the_task():
    labels = (
        "traefik.http.routers.a.rule=Path(`/`), traefik.http.services.a.loadbalancer.server.port=81"
    )
    spec = specs(with_vpn(f"labels: [{labels}]"))["vpn"]
    assert spec["task"]["ports"][spec["endpoints"]["traefik-tcp-81"]["port"]] == {"container": 81}


@pytest.mark.parametrize(
    ("app", "vpn", "key", "reason"),
    [
        ("depends_on: {vpn: {condition: service_healthy}}", "", "depends_on.vpn", "start before"),
        ("restart: no", "", "network_mode", "runs to an end"),
        ("", "scale: 2", "network_mode", "in each task"),
        ("scale: 2", "", "scale", "move this to vpn"),
        ("ports: ['81:81']", "", "ports[0]", "move this to vpn"),
        ("stop_signal: SIGQUIT", "", "stop_signal", "move this to vpn"),
        ("cap_add: [NET_ADMN]", "", "cap_add", "NET_ADMIN"),
    ],
)
def test_what_a_sidecar_cannot_do_is_refused_at_its_own_key(app, vpn, key, reason):
    message = refusal(with_vpn(app, vpn))
    assert message.startswith(f"services.app.{key}: ") and reason in message


def test_a_container_of_another_project_is_refused():
    assert "not in this stack" in refusal(with_vpn("").replace("service:vpn", "container:other"))
