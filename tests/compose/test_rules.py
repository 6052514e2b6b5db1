import re
import subprocess
from pathlib import Path

import yaml

from support.programs import program

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "compose/prometheus"
GROUPS = yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"] if "alert" in rule}


def test_promtool_accepts_the_configuration_and_passes_the_rules_tests():
    for command in (["check", "config", "prometheus.yml"], ["test", "rules", "rules.test.yml"]):
        result = subprocess.run([program("promtool"), *command], cwd=FOLDER, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_tested_both_firing_and_quiet():
    tests = yaml.safe_load((FOLDER / "rules.test.yml").read_text())["tests"]
    checked = {(check["alertname"], bool(check["exp_alerts"])) for test in tests for check in test["alert_rule_test"]}
    assert checked == {(name, firing) for name in ALERTS for firing in (True, False)} - {("Watchdog", False)}


def test_every_alert_has_a_whole_runbook():
    _, *sections = re.split(r"^## (\w+)$", (ROOT / "docs/runbooks.md").read_text(), flags=re.MULTILINE)
    runbooks = dict(zip(sections[::2], sections[1::2], strict=True))
    assert runbooks.keys() == ALERTS.keys()
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbooks.md#{name.lower()}"
        assert re.findall(r"\*\*(\w+):\*\*", runbooks[name]) == ["Meaning", "Impact", "Diagnosis", "Mitigation"]
