"""Whatever comes in, the outcome is manifests that are a fixed point, or InvalidManifest."""

import copy
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from covey.schemas import Manifest
from covey.schemas.base import from_json, to_data, to_json
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import check_manifests, decode_json
from tests.support.manifests import WEB, read

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=list(HealthCheck),
)

WEB_DATA = to_data(read(WEB)[0])
SYNTAX = [*"\n\t \"'\\:,-?[]{}#|>%!\0\x85", "&a ", "*a", "<<: ", "\n---\n", "\n...\n", "!!str "]
WORDS = ["", "0", "1s", "2Gi", "global", "http", "udp", "fence", "a b", "\ud800", "{{.Task.X}}"]

words = st.sampled_from([*WORDS, "items", "port", "host"]) | st.text(max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


def paths_in(data):
    for key, value in data.items():
        yield (key,)
        if isinstance(value, dict):
            yield from ((key, *rest) for rest in paths_in(value))


def outcome(reading):
    try:
        manifests = reading()
    except InvalidManifest as error:
        assert error.problems
        assert all(str(problem).isprintable() and to_json(problem) for problem in error.problems)
        return None
    assert check_manifests([to_data(manifest) for manifest in manifests]) == manifests
    assert [from_json(Manifest, to_json(manifest)) for manifest in manifests] == manifests
    return manifests


@seeded
@given(st.binary() | st.lists(st.sampled_from(SYNTAX + WORDS[:5])).map("".join).map(str.encode))
def test_arbitrary_bytes_are_refused_cleanly(raw):
    assert outcome(lambda: read(raw)) is None
    assert outcome(lambda: check_manifests([decode_json(raw)])) is None


@seeded
@given(
    st.sampled_from([WEB, json.dumps(WEB_DATA)]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.sampled_from(SYNTAX)), max_size=3),
)
def test_a_damaged_file_is_read_or_refused_cleanly(text, edits):
    for where, removed, inserted in edits:
        at = int(where * len(text))
        text = text[:at] + inserted + text[at + removed :]
    assert outcome(lambda: read(text)) != []


@seeded
@given(st.sampled_from(list(paths_in(WEB_DATA))), values)
def test_a_file_and_a_request_agree_on_any_value_in_any_field(path, value):
    data = parent = copy.deepcopy(WEB_DATA)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    body = json.dumps(data).encode()
    from_request = outcome(lambda: check_manifests([decode_json(body)]))
    assert outcome(lambda: read(body, "web.json")) == from_request
