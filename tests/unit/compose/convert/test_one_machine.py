import pytest

from tests.support.conversions import notices, one_service


@pytest.mark.parametrize(
    ("keys", "count"),
    [
        ("volumes: ['/srv/db:/data']", 1),
        ("volumes: ['/srv/db:/data:ro', '/var/log:/log', '/dev/net/tun:/tun']", 0),
        ("volumes: ['/srv/db:/data', /own]", 0),
        ("volumes: ['/srv/db:/data'], deploy: {mode: global}", 0),
        ("volumes: ['/srv/db:/data'], deploy: {placement: {constraints: [node.hostname==a]}}", 0),
    ],
)
def test_data_that_a_move_would_leave_behind(keys, count):
    found = notices(one_service(keys))
    assert ["data behind" in each for each in found] == [True] * count


@pytest.mark.parametrize(("line", "count"), [("resolver 127.0.0.11;", 1), ("# 127.0.0.11", 0)])
def test_dockers_resolver(line, count, tmp_path):
    (tmp_path / "nginx.conf").write_text(f"http {{\n{line}\n}}")
    for keys in ("volumes: ['./nginx.conf:/a:ro']", f"command: [echo-to-file, '{line}']"):
        found = notices(one_service(keys), tmp_path)
        assert ["Docker's resolver" in each for each in found] == [True] * count


def test_a_proxy_on_the_hosts_network_and_a_port_on_loopback():
    text = one_service("network_mode: host", "  app: {image: x, ports: ['127.0.0.1:80:80']}")
    (notice,) = notices(text)
    assert "on one node" in notice
