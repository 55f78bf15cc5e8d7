"""An agent's settings, and what it then offers."""

import pytest

from covey.agent.node.machine import describe_machine
from covey.agent.settings import AgentSettings
from covey.schemas.errors import CoveyError


def test_a_node_offers_processes_that_it_allows_to_one_namespace(tmp_path):
    given = {"agent_dir": tmp_path, "node_address": "127.0.0.1"}
    info = describe_machine(AgentSettings.load(allow="process:team-a, host-paths", **given))
    assert (info.drivers, info.allows) == (("process",), ("host-paths", "process:team-a"))
    assert (info.prepares, info.best_effort) == (True, False)


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"allow": "process,host-path"}, "host-paths"), ({"docker_socket": "tcp://x"}, "absolute")],
)
def test_a_wrong_setting_is_explained(setting, message):
    with pytest.raises(CoveyError, match=message):
        AgentSettings.load(**setting)
