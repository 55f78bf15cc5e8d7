import json

import pytest

from covey.schemas.manifest.limits import MAX_FILE_BYTES
from covey.schemas.manifest.problems import InvalidManifest
from covey.schemas.manifest.reader.documents import check_manifests, decode_json
from tests.support.manifests import manifest, problem, problems, read


def service(number):
    return {
        "apiVersion": "covey/v1",
        "kind": "Service",
        "metadata": {"name": f"web-{number}"},
        "spec": {"task": {"command": ["run"]}},
    }


def test_an_oversized_file_or_request_is_refused():
    assert "larger than the limit of 4Mi" in problem(b"#" * (MAX_FILE_BYTES + 1))
    with pytest.raises(InvalidManifest, match="larger than the limit"):
        decode_json(b" " * MAX_FILE_BYTES + b"1")


@pytest.mark.parametrize("depth", [40, 50_000])
def test_deep_nesting_is_refused(depth):
    nested = '{"a":' * depth + "1" + "}" * depth
    assert "nested deeper" in problem(nested)
    assert "nested deeper" in problem(f"x-a: {nested}")
    with pytest.raises(InvalidManifest, match="nested deeper"):
        decode_json(nested.encode())


def test_data_that_contains_itself_is_refused():
    loop = {}
    loop["spec"] = loop
    with pytest.raises(InvalidManifest, match="nested deeper"):
        check_manifests([loop])


@pytest.mark.parametrize("shape", ["[{}]", "{{<<: [{}]}}"])
def test_aliases_cannot_multiply_into_too_many_values(shape):
    levels = [f"x-{n}: &a{n} " + shape.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 12)]
    assert "250,000 values" in problem("\n".join(["x-0: &a0 {a: b}", *levels]))


def test_aliases_cannot_multiply_into_too_much_text():
    text = f"x-a: &a {'x' * 20_000}\n" + manifest(command=f"[{'*a, ' * 1000}]")
    assert "characters, with aliases expanded" in problem(text)


def test_one_apply_takes_a_thousand_manifests_and_no_more():
    services = [service(number) for number in range(1001)]
    assert len(read(json.dumps({"items": services[:1000]}))) == 1000
    assert "1,000 manifests" in problem(json.dumps(services))
    assert "1,000 manifests" in problem("\n".join(map(json.dumps, services)))
    assert "1,000 manifests" in problem("---\n".join([manifest()] * 1001))
    with pytest.raises(InvalidManifest, match="1,000 manifests"):
        check_manifests(services)


def test_an_oversized_spec_is_refused():
    assert "128Ki" in problem(manifest(task=f"env: {{A: {'x' * 2**17}}}"))


def test_the_list_of_problems_ends_and_says_so():
    found = problems(json.dumps({f"field{number}": 1 for number in range(3000)}))
    assert len(found) == 1001
    assert found[-1] == "stopped after 1,000 problems"


@pytest.mark.parametrize(("count", "reported"), [(999, 999), (50_000, 1001)])
def test_invalid_entries_are_reported_up_to_the_limit(count, reported):
    data = service(1)
    data["spec"]["task"] = {"image": "a", "capabilities": {"add": ["NONE"] * count}}
    assert len(problems(json.dumps(data))) == reported


def test_yaml_with_far_too_many_items_is_refused_unparsed():
    assert "250,000 lines and commas" in problem("- a\n" * 250_001)
