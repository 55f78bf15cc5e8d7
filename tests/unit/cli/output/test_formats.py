"""YAML output."""

from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from covey.cli.output.formats import as_yaml

LOOKALIKES = ["no", "On", "~", "null", "1.10", "0755", "22:22", "1e3", "2030-01-01", "=", "", "1m"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text() | st.sampled_from(LOOKALIKES), max_size=5))
def test_yaml_output_keeps_strings_and_holds_no_control_characters(words):
    data = {"words": words + LOOKALIKES, "keys": dict.fromkeys(words, 1)}
    text = as_yaml(data)
    assert text.replace("\n", "").isprintable()
    for version in ("1.1", "1.2"):
        assert YAML(typ="safe", pure=True).load(f"%YAML {version}\n---\n{text}") == data
