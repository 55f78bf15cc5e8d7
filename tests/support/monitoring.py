"""Reading a scrape, the shipped alerts and dashboard, and the programs that read those."""

import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support.paths import ROOT

ALERTS = ROOT / "charts/covey/files/alerts.yml"
DASHBOARD = ROOT / "charts/covey/files/dashboard.json"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def alert_rules():
    groups = YAML(typ="safe").load(ALERTS)["groups"]
    return [rule for group in groups for rule in group["rules"]]


def gauge(scrape, name, **labels):
    """The value of the one sample that has these labels."""
    [value] = [
        sample.value
        for family in text_string_to_metric_families(scrape)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return value
