"""What the scripts' set-up would install, with stand-ins for the system's package managers."""

import shutil
import subprocess

import pytest

from tests.support.paths import ROOT

SETUP = ROOT / "scripts" / "setup.sh"

# `present` lists the programs that this imagined machine has.
MACHINE = """
source "$0"
have() { [[ " $present " == *" $1 "* ]]; }
uname() { echo "$system"; }
id() { echo "$user"; }
sudo() { echo sudo "$@"; }
brew() { echo brew "$@"; }
env() { shift; echo "$@"; }
apt-get() { :; }
systemctl() { :; }
ensure_servers
"""


def ensure_servers(present, system="Linux", user=1000):
    variables = {"PATH": "/usr/bin:/bin", "present": present, "system": system, "user": str(user)}
    return subprocess.run(
        ["bash", "-c", MACHINE, SETUP], env=variables, capture_output=True, text=True
    )


def test_nothing_is_installed_when_the_servers_are_there():
    result = ensure_servers("apt-get sudo valkey-server nats-server")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(("user", "sudo"), [(0, False), (1000, True)])
def test_apt_installs_only_what_is_missing_and_root_needs_no_sudo(user, sudo):
    result = ensure_servers("apt-get sudo redis-server", user=user)
    assert "Installing with apt-get: nats-server\n" in result.stderr
    assert "--no-install-recommends nats-server\n" in result.stdout
    assert ("sudo" in result.stdout) == sudo


def test_macos_uses_homebrew():
    assert ensure_servers("brew", system="Darwin").stdout == "brew install redis nats-server\n"


@pytest.mark.parametrize("present", ["apt-get", "sudo"])
def test_a_machine_that_cannot_install_is_told_what_to_run(present):
    result = ensure_servers(present)
    assert result.returncode == 1
    assert "redis-server nats-server" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "wants_servers"),
    [
        ("tests/unit", False),
        ("-x ./tests/unit/ -n 0 -k scheduler", False),
        ("tests/unit/test_a.py::test_b", False),
        ("", True),
        ("-k unit", True),
        ("tests", True),
        ("tests/unit tests/e2e::test_a", True),
    ],
)
def test_the_unit_tests_alone_run_without_a_look_for_servers(tmp_path, arguments, wants_servers):
    for folder in ("scripts", "tests/unit", "tests/e2e"):
        (tmp_path / folder).mkdir(parents=True)
    stand_ins = "ensure_servers() { echo servers; }; ensure_venv() { :; }; exec() { echo $1; }"
    (tmp_path / "scripts/setup.sh").write_text(SETUP.read_text() + stand_ins)
    script = shutil.copy(ROOT / "scripts/test", tmp_path / "scripts")
    printed = subprocess.check_output([script, *arguments.split()], text=True)
    assert printed.split() == ["servers"] * wants_servers + ["pytest"]
