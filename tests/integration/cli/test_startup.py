"""What the command loads before it can answer."""

import subprocess
import sys


def test_status_loads_none_of_the_slow_libraries():
    code = "import sys, covey.cli.main, covey.cli.commands.status; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "covey.cli.commands.status" in loaded
    assert not {"pydantic", "httpx2", "rich", "ruamel.yaml", "fastapi", "redis"} & set(loaded)
