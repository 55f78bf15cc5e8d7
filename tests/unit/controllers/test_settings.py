"""The controllers' settings."""

import pytest

from covey.controllers.settings import ControllerSettings
from covey.schemas import CoveyError


@pytest.mark.parametrize(
    ("name", "value"), [("max_age", "0s"), ("max_bytes", "10"), ("replicas", "0")]
)
def test_retention_cannot_be_made_endless(name, value):
    with pytest.raises(CoveyError, match=f"COVEY_EVENTS_{name.upper()}: "):
        ControllerSettings.load(**{f"events_{name}": value})


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"task_range": "fd00::/16"}, "COVEY_TASK_RANGE: must be an IPv4 range from /8 to /29"),
        ({"task_range": "10.0.0.0"}, "COVEY_TASK_RANGE: must be an IPv4 range"),
        ({"task_range": "10.1.2.3/16"}, "COVEY_TASK_RANGE: .* write 10.1.0.0/16"),
        ({"service_range": "127.1.0.0/16"}, "COVEY_SERVICE_RANGE: .* overlaps 127.0.0.0/8"),
        ({"task_range": "10.0.0.0/8"}, "COVEY_SERVICE_RANGE: .* overlaps COVEY_TASK_RANGE"),
        ({"task_range": "10.0.0.0/25"}, "COVEY_SUBNET_PREFIX: a /24 subnet does not fit"),
        ({"subnet_prefix": "30"}, "COVEY_SUBNET_PREFIX: .* 29"),
        ({"network_port": "0"}, "COVEY_NETWORK_PORT: "),
        ({"network_encryption": "maybe"}, "COVEY_NETWORK_ENCRYPTION: "),
    ],
)
def test_a_network_setting_that_cannot_work_is_refused_by_name(given, problem):
    with pytest.raises(CoveyError, match=problem):
        ControllerSettings.load(**given)
