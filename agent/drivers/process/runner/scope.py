"""A cgroup v2 sub-tree of the runner's own, on a machine whose cgroups belong to systemd.

systemd switches a controller off in any cgroup that it has not delegated. The agent's unit will
not do for the sub-tree: once that passes controllers down, the kernel lets no process into it, and
systemd could not start the agent again while tasks ran. So the runner gets a scope unit.
"""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from covey.agent.drivers.process.runner.isolation import cgroups
from covey.agent.drivers.process.runner.isolation.cgroups import CONTROLLERS, Home

_BOOTED_WITH_SYSTEMD = Path("/run/systemd/system")
_PROPERTIES = (f"Delegate={' '.join(CONTROLLERS)}", "TasksMax=infinity")
_SEARCH_PATH = "/usr/bin:/bin:/run/current-system/sw/bin"


def settle_homes() -> dict[str, Home]:
    """Where the runner makes its tasks' cgroups, by controller."""
    homes, own = cgroups.find_homes(CONTROLLERS), cgroups.unified_cgroup(Path("/proc/self"))
    if not (own and _BOOTED_WITH_SYSTEMD.is_dir() and cgroups.controllers_of(own[-1])):
        return homes
    homes = {name: home for name, home in homes.items() if home.version == 1}
    try:
        return homes | _move_to_scope(own[0])
    except OSError as error:
        with suppress(OSError):
            print(f"cannot get a cgroup from systemd, so limits are off: {error}", flush=True)
        return homes


def _move_to_scope(own: Path) -> dict[str, Home]:
    """A scope needs a process from the start, so `cat` holds it until the runner has moved in."""
    uid = os.geteuid()
    if uid and f"user@{uid}.service" not in own.parts:
        raise PermissionError("the agent is neither root nor under its user's own systemd")
    command = ["systemd-run", "--user" if uid else "--system", "--scope", "--quiet", "--collect"]
    command += [f"--unit=covey-tasks-{os.urandom(4).hex()}", "--description=Covey's tasks"]
    command += [*(f"--property={each}" for each in _PROPERTIES), "cat"]
    env = {"PATH": _SEARCH_PATH, "XDG_RUNTIME_DIR": f"/run/user/{uid}"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, bufsize=0) as holder:
        assert holder.stdin and holder.stdout
        holder.stdin.write(b".")
        if not holder.stdout.read(1):
            raise ChildProcessError("systemd-run failed")
        scope = cgroups.unified_cgroup(Path(f"/proc/{holder.pid}"))[0]
        # A cgroup that passes controllers down can hold no process itself.
        (scope / "runner").mkdir()
        cgroups.join(str(scope / "runner"))
    names = sorted(cgroups.controllers_of(scope).intersection(CONTROLLERS))
    (scope / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in names))
    return dict.fromkeys(names, Home(scope, 2))
