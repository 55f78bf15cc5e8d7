"""A workload that writes down when it ran: `stamper.py DIRECTORY [stubborn]`."""

import os
import signal
import sys
import time

if "stubborn" in sys.argv[2:]:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

task, slot, epoch, node = (os.environ[f"COVEY_{x}"] for x in ("TASK", "SLOT", "EPOCH", "NODE"))
# One file per process, so that a task that was started twice shows as two copies.
with open(os.path.join(sys.argv[1], f"{task}.{os.getpid()}"), "a", buffering=1) as file:
    while True:
        file.write(f"{slot or node} {epoch} {node} {os.getpid()} {time.monotonic()}\n")
        time.sleep(0.02)
