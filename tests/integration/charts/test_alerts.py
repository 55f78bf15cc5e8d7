"""The alert rules, on made-up series."""

import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.monitoring import ALERTS, needs
from tests.support.paths import ROOT


def alert_rules():
    groups = YAML(typ="safe").load(ALERTS)["groups"]
    return [rule for group in groups for rule in group["rules"]]


CASES = Path(__file__).with_name("alerts_test.yml")


@needs("promtool")
def test_the_rules_pass_their_unit_tests():
    result = subprocess.run(["promtool", "test", "rules", CASES], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_seen_both_firing_and_quiet():
    checks = [c for t in YAML(typ="safe").load(CASES)["tests"] for c in t["alert_rule_test"]]
    seen = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert seen == {(rule["alert"], fires) for rule in alert_rules() for fires in (True, False)}


def test_every_alert_is_documented_as_it_is():
    page = (ROOT / "docs/operate/alerts.md").read_text()
    assert page.count("\n### ") == len(alert_rules())
    for rule in alert_rules():
        name, delay = rule["alert"], rule.get("for", "no delay")
        assert f"\n### {name}\n" in page
        assert f"| [{name}](#{name.lower()}) | {rule['labels']['severity']} | {delay} |" in page
