"""What `apply`, `plan` and `scale` do with a service's count."""

import json

from tests.support.cli.command import manifest


def without_replicas(**options):
    document = json.loads(manifest(**options))
    document["spec"].pop("replicas", None)
    return json.dumps(document)


def test_an_apply_keeps_the_count_and_a_scale_from_nothing_tries_the_version(covey, cluster):
    good = without_replicas()
    assert covey("apply", "-f", "-", input=good).code == 0
    assert covey("scale", "web", "3").code == 0
    assert covey("plan", "-f", "-", input=good).code == 0
    again = covey("apply", "-f", "-", input=good)
    assert (again.code, again.out) == (0, "web: unchanged\nweb: healthy, 3/3 ready\n")

    assert covey("scale", "web", "0").code == 0
    bad = without_replicas(script="exit 4", update={"minHealthy": "1m"})
    assert "untried" in covey("apply", "-f", "-", input=bad).out
    scaled = covey("scale", "web", "1")
    assert scaled.code == 3
    assert "rolled back: version 4 has the spec of version 1" in scaled.out + scaled.err
    assert len(cluster.running("web")) == 1
