"""The commands that a page of the manual shows, and a comparison with the output that it shows."""

import re
from dataclasses import dataclass

CTRL_C = "^C"

_REMEMBERED = r"127\.0\.0\.1:\d+|(?<=\d-)[0-9a-f]{8}\b"
"""Addresses and task ids. One that a page shows twice must have the same real value both times."""

_MASKS = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+": "TIME",
    r"(?<=  )(\d+[smhd])+(?=  )": "AGE",
    r"(?<=  )0/[\d.]+ +0/[\d.]+[MGT]i(?=  )": "CAPACITY",
    r"\S+/(?=python3:|\.local/)": "PATH/",
    r"#token=\S+": "",  # It is printed only on a terminal.
    r" +": " ",  # Columns are as wide as their values.
}


@dataclass
class Step:
    command: str
    output: str = ""
    exit_code: int = 0


def steps(markdown):
    """An `sh` block is one silent command. A `console` block has `$` lines and their output.

    A command is to exit with 0, unless `echo $?` follows it and shows another code.
    """
    found = []
    for language, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```$", markdown):
        if language == "sh":
            found.append(Step(block))
            continue
        before, *parts = re.split(r"(?m)^(?:\$ |(?=\^C$))", block)
        assert not before, f"output with no command: {before}"
        for part in parts:
            command, output = part.split("\n", 1)
            if command == "echo $?":
                found[-1].exit_code = int(output)
            else:
                found.append(Step(command, output))
    return found


class Reader:
    """Follows a page, and notes its own ids and addresses in place of the page's."""

    def __init__(self):
        self._real = {}

    def types(self, command):
        return re.sub(_REMEMBERED, lambda shown: self._real[shown[0]], command)

    def sees(self, shown, output):
        """Whether the output is the one shown. A line of `...` stands for any number of lines."""
        pattern, values = "", []
        for line in _masked(shown).splitlines(keepends=True):
            if line == "...\n":
                pattern += r"(?:.*\n)*?"
            else:
                values += re.findall(_REMEMBERED, line)
                pattern += f"({_REMEMBERED})".join(map(re.escape, re.split(_REMEMBERED, line)))
        match = re.fullmatch(pattern, _masked(output))
        return bool(match) and all(
            self._real.setdefault(value, real) == real
            for value, real in zip(values, match.groups(), strict=True)
        )


def _masked(text):
    for pattern, mask in _MASKS.items():
        text = re.sub(pattern, mask, text)
    return text
