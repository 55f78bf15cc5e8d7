"""Resolvers on test machines, and asking them as each C library does."""

from tests.support.network.images import peer
from tests.support.waiting import eventually

LIBRARIES = ["glibc", "musl"]


def start_resolver(machine, *options):
    common = "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"
    machine.start("resolver", "dnsmasq", *common, "--log-queries", *options)
    eventually(lambda: "started" in machine.log("resolver"))


def set_resolv_conf(node, text):
    (node.directory / "resolv.conf").write_text(text)


def hold_port_53(node):
    """The node's resolver is on loopback, as systemd's is, and binds all addresses."""
    start_resolver(node, "--host-record=nas.corp.example,example.com,192.0.2.99")
    set_resolv_conf(node, "nameserver 127.0.0.1\nsearch corp.example\n")


def resolve(place, name, library="glibc", files=None):
    mounts = [f"mount --bind {ours} {theirs}" for theirs, ours in (files or place.files).items()]
    script = "; ".join([*mounts, f"{peer(place.lan, library)} resolve {name}"])
    printed = place.attempt("unshare", "--mount", "sh", "-c", script).stdout
    return [] if "error" in printed else sorted(set(printed.split()))
