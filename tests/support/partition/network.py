"""A link that can be cut, between two network namespaces of the test's own.

The namespaces have no names and no route out, so the machine's network is untouched, any number
of links can use the same addresses, and the kernel frees them even if the test is killed.
"""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

_CLONE_NEWNET = 0x40000000
_NEAR, _FAR = "192.0.2.1", "192.0.2.2"
_IP = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")


def why_unavailable():
    """Why no link can be made here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    if _IP is None:
        return "the ip command is missing; install iproute2"
    try:
        Namespace().close()
    except OSError as error:
        return f"cannot make a network namespace: {error.strerror}"
    return None


class Namespace:
    """A thread in a new namespace. The sockets and processes that it makes are in there too."""

    def __init__(self):
        self._thread = ThreadPoolExecutor(max_workers=1)
        self.call(_unshare_network)
        self.thread_id = self.call(threading.get_native_id)
        self.ip("link set lo up")

    def call(self, function, *args, **options):
        return self._thread.submit(function, *args, **options).result()

    def ip(self, arguments):
        self.call(subprocess.run, [_IP, *arguments.split()], check=True)

    def close(self):
        self._thread.shutdown()


def _unshare_network():
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class Link:
    """From the namespace `far`, `address` leads over a veth to `server` on the real loopback."""

    def __init__(self, server):
        with ExitStack() as parts:
            self._near = parts.enter_context(closing(Namespace()))
            self.far = parts.enter_context(closing(Namespace()))
            self._near.ip(f"link add near type veth peer name far netns {self.far.thread_id}")
            self._near.ip(f"address add {_NEAR}/24 dev near")
            self.far.ip(f"address add {_FAR}/24 dev far")
            self.far.ip("link set far up")
            self.mend()
            listener = self._near.call(socket.create_server, (_NEAR, 0))
            self.address = listener.getsockname()
            parts.enter_context(closing(_Forwarder(listener, server)))
            self.close = parts.pop_all().close

    def cut(self):
        """Packets are dropped in both directions, and no connection is closed."""
        self._near.ip("link set near down")

    def mend(self):
        self._near.ip("link set near up")


class _Forwarder:
    def __init__(self, listener, server):
        self._listener, self._server = listener, server
        self._connections, self._pumps = [], []
        self._acceptor = _start_thread(self._accept)

    def _accept(self):
        with suppress(OSError):
            while True:
                self._forward(self._listener.accept()[0])

    def _forward(self, client):
        try:
            server = socket.create_connection(self._server)
        except OSError:
            client.close()
            return
        for source, sink in ((client, server), (server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._connections.append(source)
            self._pumps.append(_start_thread(_pump, source, sink))

    def close(self):
        _shut(self._listener)
        self._acceptor.join()
        _shut(*self._connections)
        for pump in self._pumps:
            pump.join()
        for each in (self._listener, *self._connections):
            each.close()


def _pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    _shut(source, sink)


def _shut(*sockets):
    """Unlike closing, this wakes the threads that are blocked on them."""
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _start_thread(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread
