"""`fence` for containers, which the Engine would keep running whatever became of the agent."""

import pytest

from tests.support.partition.cluster import FENCE, HOME
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(360)

# It ignores SIGTERM, and so uses all of its grace.
_STAMP = (
    "trap '' TERM; while :; do echo $COVEY_EPOCH $COVEY_NODE $0 >> /out/stamps; sleep 0.1; done"
)


def test_no_overlap_when_the_node_is_cut_off_and_its_agent_killed(
    busybox_image, cluster, remote, tmp_path
):
    def program(name):
        volumes = [{"host": str(tmp_path), "path": "/out"}]
        return {"image": busybox_image, "command": ["sh", "-c", _STAMP, name], "volumes": volumes}

    def allow(node):
        cluster.request("PATCH", f"/v1/nodes/{node}/labels", json={"labels": {"box": "allowed"}})

    def stamps():
        return [line.split() for line in (tmp_path / "stamps").read_text().split("\n")[:-1]]

    def wait_for_both(node):
        eventually(lambda: {s[2] for s in stamps() if s[1] == node} == {"main", "side"}, 90)

    (tmp_path / "stamps").touch()
    allow(remote.name)
    cluster.apply(
        "box",
        task=program("main") | {"sidecars": {"side": program("side")}, "stop": {"grace": "1s"}},
        placement={"constraints": ["node.labels.box == allowed"]},
        update={"minHealthy": "0s"},
        disconnect=FENCE,
    )
    wait_for_both(remote.name)
    cluster.wait_healthy("box")

    remote.link.cut()
    remote.kill_agent()
    allow(HOME)
    wait_for_both(HOME)
    cluster.wait_healthy("box")
    so_far = len(stamps())
    eventually(lambda: len(stamps()) > so_far + 10)

    epochs = [int(stamp[0]) for stamp in stamps()]
    assert epochs == sorted(epochs), "an earlier task wrote after a later one had begun"
