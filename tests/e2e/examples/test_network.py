"""examples/network as it is, but for its images and its published port."""

from contextlib import suppress

import httpx2

from tests.support.docker.postgres import postgres_image
from tests.support.paths import ROOT
from tests.support.waiting import eventually


def test_the_page_comes_from_the_database(start_cluster, busybox_image, tmp_path, free_port):
    def page():
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}", trust_env=False).text
        return ""

    port, cluster, folder = free_port(), start_cluster(nodes=2, compact=True), tmp_path / "example"
    folder.mkdir()
    with postgres_image() as postgres:
        for manifest in (ROOT / "examples" / "network").glob("*.yaml"):
            text = manifest.read_text().replace("8080", str(port))
            text = text.replace("postgres:17", postgres).replace("busybox:1.36", busybox_image)
            (folder / manifest.name).write_text(text)
        cluster.covey("secret", "set", "db-password", input="s3cret")
        cluster.covey("apply", "-f", folder)
        eventually(lambda: "2 tasks have visited db" in page())
        assert "its own tasks, default/visits\n" in cluster.covey("describe", "svc", "db").stdout
        assert f"{port}/tcp" in cluster.covey("get", "services").stdout
        cluster.delete_services()
