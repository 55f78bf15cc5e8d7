import pytest

from tests.support.conversions import one_service, refusal, web


def test_mounts_are_taken_over_through_other_services():
    rest = (
        "  middle: {image: x, volumes_from: ['first:ro'], volumes: ['b:/b', 'b:/mine']}\n"
        "  first: {image: x, volumes: ['a:/a', {type: tmpfs, target: /tmp}]}\n"
        "volumes: {a: , b: }"
    )
    task = web("volumes_from: ['middle:rw'], volumes: ['a:/mine']", rest)["task"]
    assert task == {
        "image": "app",
        "volumes": [
            {"name": "a", "path": "/a", "shared": True, "readOnly": True},
            {"name": "b", "path": "/b", "shared": True},
            {"name": "a", "path": "/mine", "shared": True},
        ],
    }


@pytest.mark.parametrize(
    ("source", "keys"), [("data", ""), ("data", "volumes: [/data]"), ("container:other", "")]
)
def test_what_cannot_be_shared_is_refused(source, keys):
    text = one_service(f"volumes_from: ['{source}']", f"  data: {{image: x, {keys}}}")
    assert "mount a named volume in both" in refusal(text)


def test_a_cycle_is_refused():
    other = "  b: {image: x, volumes: ['/b:/b'], volumes_from: [web]}"
    assert "cycle" in refusal(one_service("volumes: ['/a:/a'], volumes_from: [b]", other))
