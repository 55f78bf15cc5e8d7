"""Turning a task's template into a launch."""

from pathlib import Path

import pytest

from covey.agent.tasks.launch import NodeContext, prepare
from covey.agent.tasks.task_record import TaskConfig
from covey.schemas.base import adapter
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.protocol import Assignment
from tests.support.agent.runs import of_a_run


def launch_of(task, *, loopback_only=False, **fields):
    node_context = NodeContext(
        name="node-1.example",
        address="10.0.0.1",
        region="east",
        task_directories=Path("/tasks"),
        loopback_only=loopback_only,
    )
    usual = {"uid": "a", "name": "db-2-a", "namespace": "shop", "service": "db", "slot": 2}
    assignment = Assignment(**usual | fields, epoch=1, version=3, spec_key="", run=True)
    template = adapter(TaskTemplate).validate_python({"image": "db"} | task)
    return prepare(node_context, TaskConfig(assignment=assignment, template=template), None, {}, ())


@pytest.mark.parametrize(
    ("task", "fields", "name"),
    [
        ({}, {}, "db-2"),
        ({}, {"slot": None}, "node-1.example"),
        ({}, {"service": "s" * 63, "slot": 12}, f"{'s' * 40}-{'s' * 19}-12"),
        ({"hostname": "{{.Service.Namespace}}-{{.Task.Slot}}"}, {}, "shop-2"),
        ({"network": {"mode": "host"}}, {}, None),
    ],
)
def test_host_names(task, fields, name):
    assert launch_of(task, **fields).hostname == name


def test_the_manifest_may_set_the_namespace_s_variable():
    assert launch_of({}).env["COVEY_NAMESPACE"] == "shop"
    assert launch_of({"env": {"COVEY_NAMESPACE": "lab"}}).env["COVEY_NAMESPACE"] == "lab"


@pytest.mark.parametrize(
    ("address", "dev", "bound"),
    [
        (None, False, "10.0.0.1"),
        ("::", False, "::"),
        ("::", True, "10.0.0.1"),
        ("::1", True, "::1"),
    ],
)
def test_a_port_is_on_the_node_s_address_unless_it_chooses_one(address, dev, bound):
    launch = launch_of(
        {"ports": {"sql": {"address": address}}}, loopback_only=dev, ports={"sql": 5}
    )
    assert [port.address for port in launch.ports] == [bound]


def test_a_run_s_task_is_told_of_its_job_and_its_run():
    task = {"command": ["{{.Service.Name}}"], "env": {"COVEY_RUN": "mine"}}
    launch, run = launch_of(task, **of_a_run(starts=2)), "report-3fa9c1d2"
    told = [launch.env[f"COVEY_{name}"] for name in ("RUN", "JOB", "SERVICE", "ATTEMPT", "SLOT")]
    assert told == [run, "report", "report", "3", "2"]
    assert (launch.command, launch.hostname) == (("report",), f"{run}-2")
    assert (launch.labels["covey.service"], launch.labels["covey.run"]) == ("report", run)
    assert launch_of(task).env["COVEY_RUN"] == "mine", "a service may set it"
