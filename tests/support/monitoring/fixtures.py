"""The shipped files, and the programs that read them."""

import shutil

import pytest
from ruamel.yaml import YAML

from tests.support.paths import ROOT

ALERTS = ROOT / "charts/covey/files/alerts.yml"
DASHBOARD = ROOT / "charts/covey/files/dashboard.json"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def alert_rules():
    groups = YAML(typ="safe").load(ALERTS)["groups"]
    return [rule for group in groups for rule in group["rules"]]
