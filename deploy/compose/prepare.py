"""Runs `covey init` on the stack's volumes, and adds what is particular to Compose.

Arguments go to `covey init`. Each folder is a volume that only its consumer mounts.
"""

import json
import os
import secrets
import sys
from pathlib import Path
from stat import S_IROTH, S_IXOTH

from covey.cli.install.directory import load_state
from covey.cli.install.state import Address, InstallState, check_host
from covey.cli.main import main as covey
from covey.controllers.registry import CONTROLLER_NAMES

ROOT, SCRIPTS = Path("/etc/covey"), Path(__file__).parent
COVEY = 10001
OWNERS = {"ca": 0, "agent": 0, "redis": 999, "grafana": 472}
"""The users that the services run as, where that is not Covey's."""
EVERYWHERE = ("0.0.0.0", "::")


def host_in(variable: str) -> str:
    try:
        return check_host(os.environ[variable].strip("[]"))
    except ValueError as error:
        sys.exit(f"{variable}: {error}")


def check_readable(scripts: Path) -> None:
    """A service that cannot read its health check would stay unhealthy, with nothing logged."""
    if not (scripts.stat().st_mode & S_IXOTH and (scripts / "ready.py").stat().st_mode & S_IROTH):
        sys.exit("the services cannot read the checkout; run `chmod -R a+rX deploy charts`")


def write(name: str, text: str, mode: int = 0o600) -> None:
    path = ROOT / name
    temporary = path.with_name(f".{path.name}")
    temporary.write_text(text + "\n")
    temporary.chmod(mode)
    os.chown(temporary, path.parent.stat().st_uid, COVEY)
    temporary.replace(path)


def hand_out_folders() -> None:
    """`covey init` gives each file to its folder's owner."""
    for folder in (*ROOT.iterdir(), Path("/data/nats")):
        os.chown(folder, OWNERS.get(folder.name, COVEY), COVEY)
        # Prometheus reads by the group what Covey's user writes.
        folder.chmod(0o750 if folder.name == "prometheus" else 0o700)


def run_init(*hosts: str) -> InstallState:
    sys.argv[1:1] = [
        *("init", str(ROOT), f"--region={os.environ['COVEY_REGION']}"),
        *("--redis-host=redis", "--nats-host=nats", "--api-host=api"),
        *(f"--host={host}" for host in hosts),
    ]
    try:
        covey()
    except SystemExit as end:
        if end.code:
            raise
    site = load_state(ROOT)
    assert site
    return site


def publish(site: InstallState, public: str, local: str) -> None:
    """Whoever is outside the stack's network, as its own agent is, uses the published ports."""

    def nats_url(user: str, host: str) -> str:
        address = Address(host, int(os.environ["COVEY_NATS_PORT"]))
        return f"tls://{user}:{site.credentials[user]}@{address}"

    own_agent = [f"COVEY_NATS_URL={nats_url('agent', local)}"]
    if public != "127.0.0.1":
        own_agent.append(f"COVEY_NODE_ADDRESS={public}")
    write("agent/published.env", "\n".join(own_agent))
    invitations = [
        f"COVEY_{user.upper()}_URL={nats_url(user, public)}" for user in ("agent", "peer")
    ]
    write("api/published.env", "\n".join(invitations))
    api, token = Address(public, int(os.environ["COVEY_API_PORT"])), site.credentials["admin"]
    write("client/token", token)
    write("client/link", f"https://{api}/#token={token}")
    print(f"Outside the stack the API is at https://{api}.")


def prepare_monitoring(region: str) -> None:
    controllers = [f"{name}:7701" for name in CONTROLLER_NAMES]
    for job, targets in {"api": ["api:7700"], "controllers": controllers}.items():
        group = {"targets": targets, "labels": {"region": region}}
        write(f"prometheus/{job}.json", json.dumps([group]), 0o640)
    write("prometheus/ca.crt", (ROOT / "ca/ca.crt").read_text(), 0o640)
    kept = ROOT / "grafana/password"
    password = kept.read_text().strip() if kept.exists() else secrets.token_hex(16)
    write("grafana/password", password)
    write("client/grafana-password", password)


def main() -> None:
    check_readable(SCRIPTS)
    public, bind = host_in("COVEY_HOST"), host_in("COVEY_BIND")
    if public in EVERYWHERE:
        sys.exit(f"COVEY_HOST: {public} cannot be connected to; give this machine's address")
    local = "127.0.0.1" if bind in EVERYWHERE else bind
    hand_out_folders()
    site = run_init(public, local)
    publish(site, public, local)
    prepare_monitoring(site.region)


if __name__ == "__main__":
    main()
