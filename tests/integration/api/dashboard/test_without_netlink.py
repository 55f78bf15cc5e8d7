import subprocess
import sys

import pytest

from tests.support.programs import without_netlink


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has netlink")
@pytest.mark.parametrize(("family", "opens"), [("AF_INET", True), ("AF_NETLINK", False)])
def test_the_browser_is_refused_netlink_alone(family, opens):
    code = f"import socket; socket.socket(socket.{family}, socket.SOCK_DGRAM)"
    command = [sys.executable, "-P", without_netlink.__file__, sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode == 0, "not supported" in done.stderr) == (opens, not opens)
