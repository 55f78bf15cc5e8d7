"""Runs a command that may open no netlink socket.

Chromium drops its requests, even to loopback, when it hears over netlink that an interface has
changed, and other tests start containers all the time. It has no flag against that.
"""

import ctypes
import errno
import os
import socket
import sys

_ALLOW = 0x7FFF0000
_FAIL_WITH = 0x00050000
_EQUAL = 4


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("second_value", ctypes.c_uint64),
    )


def _forbid_netlink():
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    family = ctypes.byref(_Comparison(0, _EQUAL, socket.AF_NETLINK))
    refusal = _FAIL_WITH | errno.EAFNOSUPPORT
    failure = seccomp.seccomp_rule_add_array(rules, refusal, call, 1, family)
    if failure := failure or seccomp.seccomp_load(rules):
        raise OSError(-failure, os.strerror(-failure))


if __name__ == "__main__":
    if sys.platform == "linux":
        _forbid_netlink()
    os.execv(sys.argv[1], sys.argv[1:])
