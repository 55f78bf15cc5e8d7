"""A warm process whose forks each get a session of their own, as the children of `covey dev` do.

Ctrl-C then reaches only the run, which ends them in order. And Linux shares the CPU out among
sessions, so in one session a whole region would get no more of a busy machine than one task does.
"""

import atexit
import os
import socket
from functools import partial

from tests.support.cluster import warm


def detach_forks():
    """Call it before any thread is started."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if not (pid := os.fork()):
        try:
            os.setsid()
            ours.close()
            os.dup2(theirs.fileno(), 0)
            warm._fork = partial(warm._fork, own_session=True)
            warm._serve()
        finally:
            os._exit(0)
    theirs.close()
    atexit.register(os.waitpid, pid, 0)
    atexit.register(ours.close)
    warm._server = lambda: ours
