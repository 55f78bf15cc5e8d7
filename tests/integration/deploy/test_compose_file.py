"""What docker-compose.yml promises, as Compose itself reads it."""

import json
import runpy
from pathlib import Path

import pytest

from covey.controllers.registry import CONTROLLER_NAMES
from tests.support.docker.compose import compose
from tests.support.paths import ROOT

ONE_SHOT = {"init", "prometheus-token", "covey", "show"}
BESIDE_THE_AGENT = {"watchdog", "keeper"}


@pytest.fixture(scope="module")
def services():
    return json.loads(compose("--profile=*", "config", "--format=json", settings={}))["services"]


def test_each_controller_is_a_service(services):
    for name in CONTROLLER_NAMES:
        assert services[name]["command"] == ["controller", name]


def test_ports_are_published_on_loopback_only(services):
    ports = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert ports.keys() == {"api", "nats", "prometheus", "grafana"}
    assert {port["host_ip"] for each in ports.values() for port in each} == {"127.0.0.1"}
    assert services["agent"]["environment"]["COVEY_METRICS_LISTEN"].startswith("127.0.0.1:")


def test_servers_are_checked_and_restarted(services):
    for name in services.keys() - ONE_SHOT:
        assert name in BESIDE_THE_AGENT or services[name]["healthcheck"]["test"], name
        assert services[name]["restart"] == "unless-stopped", name


def test_a_server_sees_only_its_own_credentials(services):
    for name in services.keys() - ONE_SHOT:
        own = "controllers" if name in CONTROLLER_NAMES else name
        volumes = {
            volume["source"]: volume.get("read_only")
            for volume in services[name]["volumes"]
            if volume["type"] == "volume" and volume["source"] != f"{name}-data"
        }
        assert volumes == ({} if name in BESIDE_THE_AGENT else {f"{own}-config": True})


def test_the_tests_keep_the_agent_off_this_machines_mesh(services):
    assert services["agent"]["environment"]["COVEY_NETWORK"] == "engine"


def test_the_mounted_files_exist(services):
    sources = {Path(v["source"]) for service in services.values() for v in service["volumes"]}
    ours = [path for path in sources if path.is_relative_to(ROOT)]
    assert ROOT / "charts/covey/files/dashboard.json" in ours
    assert [path for path in ours if not path.exists()] == []


@pytest.mark.parametrize("private", [".", "ready.py"])
def test_init_refuses_a_checkout_that_the_services_cannot_read(tmp_path, private):
    check_readable = runpy.run_path(str(ROOT / "deploy/compose/prepare.py"))["check_readable"]
    (tmp_path / "ready.py").touch()
    (tmp_path / "ready.py").chmod(0o644)
    tmp_path.chmod(0o755)
    check_readable(tmp_path)

    (tmp_path / private).chmod(0o700)
    with pytest.raises(SystemExit, match="chmod"):
        check_readable(tmp_path)
