"""Reading a scrape, and what the tests of the shipped alerts need."""

import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.paths import ROOT

ALERTS = ROOT / "charts/covey/files/alerts.yml"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def gauge(scrape, name, **labels):
    """The value of the one sample that has these labels."""
    [value] = [
        sample.value
        for family in text_string_to_metric_families(scrape)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return value
