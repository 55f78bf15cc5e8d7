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
