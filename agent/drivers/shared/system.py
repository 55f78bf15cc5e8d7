"""This machine's process table, and how the runner and the watchdog are started and found."""

import os
import sys
from contextlib import suppress
from functools import cache

from covey.agent.drivers.shared.process_table import LinuxTable, ProcessTable, new_mark


@cache
def process_table() -> ProcessTable:
    if sys.platform == "linux":
        table, mark = LinuxTable(), new_mark()
        with suppress(OSError, ValueError, OverflowError), table.marking(mark, {}):
            if table.mark_of(os.getpid()) == mark:
                return table
    from covey.agent.drivers.shared.portable_process_table import PortableTable

    return PortableTable()
