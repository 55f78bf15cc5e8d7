"""Finding Redis and NATS, and advice on installing them."""

import pytest

from covey.cli.dev import servers
from covey.cli.dev.servers import NATS, REDIS, find_programs, install_command
from covey.schemas import CoveyError


@pytest.mark.parametrize(
    ("families", "command"),
    [
        (["ubuntu", "debian"], "sudo apt-get install redis-server nats-server"),
        (["macos"], "brew install redis nats-server"),
        (["plan9"], "conda install -c conda-forge redis-server nats-server"),
    ],
)
def test_the_install_command_suits_the_system(families, command):
    assert install_command([REDIS, NATS], families) == command


def test_valkey_stands_in_for_redis_and_only_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(servers, "USUAL_PLACES", ())
    (tmp_path / "valkey-server").touch(mode=0o755)
    assert find_programs(REDIS) == [str(tmp_path / "valkey-server")]
    with pytest.raises(CoveyError, match=r"cannot find nats-server\. To install:\n.* nats-server$"):
        find_programs(REDIS, NATS)
