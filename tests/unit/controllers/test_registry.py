"""The registry of controllers, and the few files that cannot be derived from it."""

import re
import subprocess
import sys

import pytest
from ruamel.yaml import YAML

from covey.bus.connection import Bus
from covey.controllers import Controller, Decision
from covey.controllers.registry import CONTROLLERS, Registration
from covey.controllers.settings import ControllerSettings
from covey.schemas import Service
from covey.schemas.objects.kind_info import API
from covey.schemas.objects.kinds import OWNERSHIP
from tests.support.controllers.plan import plan
from tests.support.controllers.world import World
from tests.support.paths import ROOT

REGISTRY = "controllers/registry.py"


def require_same(file, listed, addition):
    problems = [f"{file}: add {addition(name)}" for name in CONTROLLERS if name not in listed]
    problems += [f"{file}: remove {n}, which is not in {REGISTRY}" for n in listed - {*CONTROLLERS}]
    assert not problems, "\n".join(problems)


def test_compose_runs_each_controller():
    services = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]
    commands = {name: service.get("command") or [None] for name, service in services.items()}
    listed = {name for name, command in commands.items() if command[0] == "controller"}
    line = "the service `{0}: {{<<: *controller, command: [controller, {0}]}}`"
    require_same("docker-compose.yml", listed, line.format)
    for name in listed:  # Prometheus finds each by its name.
        assert commands[name] == ["controller", name], f"docker-compose.yml: {name} runs another"


def test_the_chart_runs_each_controller():
    file = "charts/covey/templates/_names.tpl"
    names = re.search(r'define "covey.controllerNames" -}}\n(.*)', (ROOT / file).read_text())[1]
    require_same(file, set(names.split(" ")), '{} to "covey.controllerNames"'.format)


def test_each_writer_of_a_kind_is_the_api_or_a_controller():
    for kind, rule in OWNERSHIP.items():
        tables = [rule.create, rule.update, rule.handover[1] if rule.handover else {}]
        writers = set(rule.delete).union(*(each for table in tables for each in table.values()))
        unknown = sorted(writers - {API, *CONTROLLERS})
        assert not unknown, f"{REGISTRY} lacks {unknown}, which may write a {kind.__name__}"


@pytest.mark.parametrize("name", CONTROLLERS)
async def test_a_controller_is_built_under_its_registered_name(name):
    """Building connects to nothing."""
    registration = CONTROLLERS[name]
    settings = ControllerSettings(redis_url="redis://redis.invalid", nats_url="nats://nats.invalid")
    assert registration.build(settings, Bus(settings, name)).name == name
    if registration.needs_bus:
        assert registration.plan_phase is None
    else:
        assert registration.build(settings, None).name == name


def test_reading_the_registry_loads_no_controller_and_no_client():
    program = "import sys, covey.controllers.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    parts = {name.split(".")[2] for name in loaded if name.startswith("covey.controllers.")}
    assert parts == {"registry", "runtime"}
    assert not {"redis", "nats", "httpx2"}.intersection(loaded)


@pytest.mark.parametrize("plan_phase", [None, 2])
def test_a_registered_controller_runs_in_the_world_and_if_it_asks_in_plan(monkeypatch, plan_phase):
    seen = set()

    class Observer(Controller[str]):
        name = "observer"
        watches = (Service,)

        def reconcile(self, view, key, moment):
            seen.add(key)
            return Decision()

    registration = Registration(lambda *_: Observer(), "nothing", False, plan_phase)
    monkeypatch.setitem(CONTROLLERS, Observer.name, registration)
    world = World()
    world.apply("applied")
    plan(world, name="planned")
    assert seen == {"default/applied", *(["default/planned"] if plan_phase else [])}
