"""Starts a cluster in namespaces, to try by hand. It all goes on Ctrl-C."""

import argparse
import shlex
import signal
import sys
from contextlib import closing, suppress

from tests.support.network.machine import why_unavailable
from tests.support.network.world import OUTSIDE_NAME, PROGRAMS, World


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.network", description=__doc__)
    parser.add_argument("--nodes", type=int, default=3)
    parser.add_argument("--postgres", action="store_true", help="add the image `postgres`")
    options = parser.parse_args()
    if reason := why_unavailable(*PROGRAMS):
        sys.exit(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), closing(World(options.nodes)) as world:
        world.start().add_images(*["postgres"] * options.postgres)
        for machine in (world.control, world.outside, *world.node.values()):
            variables = machine.env | {"COVEY_CONFIG": world.client_file}
            enter = machine.command("env", "-i", *(f"{k}={v}" for k, v in variables.items()))
            script = machine.directory / "run"
            script.write_text(f'#!/bin/sh\nexec {shlex.join(enter)} env -C "$PWD" "$@"\n')
            script.chmod(0o755)
            print(f"{machine.address:13} {script} COMMAND")
        print("`covey` works on each, and `docker` on the nodes. Logs are beside each `run`.")
        print("The images `glibc` and `musl` hold busybox and `peer`, as machines do; see peer.c.")
        print(f"The nodes' resolver knows {OUTSIDE_NAME}. Ctrl-C removes everything.", flush=True)
        signal.pause()


main()
