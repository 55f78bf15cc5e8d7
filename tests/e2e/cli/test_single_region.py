"""What is meant for several regions is refused for a service that has one."""

import pytest

from tests.support.cli.command import manifest


@pytest.mark.parametrize(
    "words",
    [
        "rollout unblock web",
        "rollout skip web west",
        "rollout pause web --only-region west",
        "rollout restart web --only-region west",
        "delete service web --only-region west",
    ],
)
def test_a_service_of_one_region_refuses_what_is_for_several(covey, words):
    assert covey("apply", "-f", "-", "--detach", input=manifest(replicas=0)).code == 0
    result = covey(*words.split())
    assert result.code == 1
    assert "web runs in one region only" in result.err
    assert covey("get", "service", "web").code == 0
