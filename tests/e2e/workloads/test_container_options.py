"""Container options through the commands that people use."""

from tests.support.waiting import eventually


def test_a_terminal_a_one_off_and_an_update_that_the_engine_would_refuse(
    start_cluster, busybox_image
):
    cluster, quick = start_cluster(nodes=1), {"minHealthy": "0s"}
    task = {
        "image": busybox_image,
        "command": ["sh", "-c", "tty; exec cat"],
        "tty": True,
        "stdinOpen": True,
        "tmpfs": "/scratch:size=64k",
        "sysctls": {"net.core.somaxconn": 77},
    }
    cluster.apply("web", task=task, update=quick)
    [first] = cluster.wait_healthy("web")
    eventually(lambda: "/dev/pts/0\n" in cluster.covey("logs", "web").stdout)
    assert "/scratch:size=64Ki" in cluster.covey("describe", "service", "web").stdout

    script = "stat -f -c %T /scratch; cat - /proc/sys/net/core/somaxconn"
    assert cluster.covey("run", "web", "--", "sh", "-c", script).stdout == "tmpfs\n77\n"

    cluster.apply("web", task=task | {"devices": ["/dev/no-such"]}, update=quick)
    eventually(lambda: any("/dev/no-such" in t["status"]["reason"] for t in cluster.tasks("web")))
    [still] = cluster.running("web")
    assert still["metadata"]["uid"] == first["metadata"]["uid"]

    failing = task | {"command": ["sh", "-c", "echo no config >&2; exit 3"]}
    cluster.apply("broken", task=failing, restart={"when": "never"})
    eventually(lambda: "no config" in cluster.covey("why", "broken", check=False).stdout)
