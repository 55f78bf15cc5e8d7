"""Which of a container's ports are on its node, with each back end."""

from pathlib import Path

import pytest

from covey.agent.tasks.attachment import new_attachment, reported, with_ports
from covey.agent.tasks.launch import NodeContext, check_address, published_ports
from covey.agent.tasks.task_record import TaskConfig
from covey.schemas.base import adapter
from covey.schemas.manifest.models.check import Check
from covey.schemas.manifest.models.task import TaskTemplate
from covey.schemas.objects.network import Backend
from covey.schemas.protocol import Assignment

NODE, LOOPBACK = "10.0.0.1", "127.0.0.1"
PORTS = {
    "fixed": {"host": 1, "container": 81},
    "named": {"container": 82},
    "published": {"container": 83, "publish": 80},
    "private": {"container": 84},
}
CONFIG = TaskConfig(
    assignment=Assignment(
        uid="a",
        name="db-1-a",
        namespace="shop",
        service="db",
        slot=1,
        epoch=1,
        version=1,
        spec_key="",
        run=True,
        ports={name: number for number, name in enumerate(PORTS, 1)},
        exposed=("named",),
    ),
    template=adapter(TaskTemplate).validate_python({"image": "db", "ports": PORTS}),
)


def node(dev=False):
    return NodeContext(
        name="n", address=NODE, region="east", task_directories=Path(), loopback_only=dev
    )


@pytest.mark.parametrize(
    ("backend", "dev", "expected"),
    [
        (Backend.MESH, False, [NODE, NODE]),
        (Backend.ENGINE, False, [NODE, NODE, NODE, LOOPBACK]),
        (Backend.ENGINE, True, [NODE] * 4),
        (None, False, [NODE] * 4),
    ],
)
def test_the_ports_that_a_container_takes_when_it_starts(backend, dev, expected):
    taken = published_ports(node(dev), CONFIG, backend)
    assert {name: port.address for name, port in taken.items()} == dict(
        zip(PORTS, expected, strict=False)
    )


def test_the_agent_forwards_a_port_that_the_engine_has_only_on_loopback():
    attachment = new_attachment(node(), CONFIG, Backend.ENGINE, None)
    attachment = with_ports(attachment, node(), CONFIG, {"named", "private"}, [NODE])
    assert [(port.host, port.via) for port in attachment.ports] == [
        (1, None),
        (2, None),
        (3, None),
        (4, LOOPBACK),
    ]
    attachment = with_ports(attachment, node(), CONFIG, (), [NODE])
    assert reported(attachment, CONFIG).private == {"private": 84}
    for port, address in {"named": NODE, "private": LOOPBACK}.items():
        assert check_address(node(), CONFIG, Check(tcp=True, port=port), attachment) == address
