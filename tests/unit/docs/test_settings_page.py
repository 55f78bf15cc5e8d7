"""docs/reference/settings.md lists what the code reads."""

import re

import pytest

from covey.agent.settings import AgentSettings
from covey.api.settings import ApiSettings
from covey.controllers.settings import ControllerSettings
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/reference/settings.md").read_text()


def documented(*headings):
    """Each variable's default, as it is written."""
    sections = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
    rows = re.findall(r"^\| (`COVEY_.*?) \| (.*?) \|", "".join(map(sections.get, headings)), re.M)
    return {name: default for names, default in rows for name in re.findall(r"COVEY_\w+", names)}


@pytest.mark.parametrize(
    ("settings", "headings"),
    [
        (ControllerSettings, ["Controllers and the API", "Controllers"]),
        (ApiSettings, ["Controllers and the API", "The API"]),
        (AgentSettings, ["Agents"]),
    ],
)
def test_every_setting_is_listed_with_its_default(settings, headings):
    listed = documented("Every process", *headings)
    fields = {f"COVEY_{name.upper()}": name for name in settings.model_fields}
    assert listed.keys() == fields.keys() | {"COVEY_ENV_FILE"}
    literal = {fields[name]: text.strip("`") for name, text in listed.items() if text[0] == "`"}
    parsed = settings(admin_token="token", **literal)
    for name in literal:
        assert getattr(parsed, name) == settings.model_fields[name].default, name
