"""`covey` on a real pseudo-terminal."""

import fcntl
import os
import select
import subprocess
import termios
from contextlib import contextmanager

from tests.support.cluster.warm import COVEY
from tests.support.waiting import eventually


class Terminal:
    def __init__(self):
        self.keyboard, self.device = os.openpty()
        self.screen = b""
        self.process = None

    @property
    def settings(self):
        return termios.tcgetattr(self.device)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.keyboard, (rows, columns))

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def shows(self, text):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.screen += os.read(self.keyboard, 65536)
        return text.encode() in self.screen

    def expect(self, text):
        eventually(lambda: self.shows(text) or self.process.poll() is not None, timeout=90)
        assert self.shows(text), self.screen


@contextmanager
def on_a_terminal(cluster, *arguments):
    """Checks that the command leaves the terminal as it found it."""
    terminal = Terminal()
    terminal.resize(31, 101)
    before = terminal.settings
    terminal.process = subprocess.Popen(
        [*COVEY, *arguments],
        env=cluster.cli_env,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.device),
    )
    try:
        yield terminal
        assert terminal.settings == before
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.keyboard)
        os.close(terminal.device)


def resize_interrupt_and_exit(terminal):
    """For a shell whose prompt is `ready>`."""
    terminal.resize(40, 120)
    terminal.type('until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo re""sized\r')
    terminal.expect("resized")

    terminal.type("""awk 'BEGIN { print "a" "sleep"; fflush(); getline }'\r""")
    terminal.expect("asleep")
    terminal.screen = b""
    terminal.type("\x03")
    terminal.expect("ready>")
    terminal.type("exit 5\r")
    assert terminal.process.wait(60) == 5
