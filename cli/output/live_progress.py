"""Live progress on a terminal: a row for each wait, below what has been printed."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from covey.cli.output.text import clean, clean_lines

_BAR_WIDTH = 16


class ProgressRow:
    def __init__(self) -> None:
        self.cells: list[RenderableType] = []

    def show(self, label: str, text: str, steps: tuple[int, int] | None) -> None:
        bar = ProgressBar(max(steps[1], 1), steps[0], _BAR_WIDTH) if steps else Text()
        # As `Text`, so that nothing in them is read as markup.
        self.cells = [
            Text(clean(label), "bold"),
            bar,
            Text(clean_lines(text), no_wrap=False, overflow="fold"),
        ]


class LiveProgress:
    def __init__(self) -> None:
        self._rows: list[ProgressRow] = []
        self._spinner = Spinner("line" if sys.stdout.encoding != "utf-8" else "dots", style="cyan")

    @contextmanager
    def shown(self) -> Generator[None]:
        with Live(
            console=Console(file=sys.stdout, soft_wrap=True),
            get_renderable=self._render,
            refresh_per_second=8,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),  # Or `2>FILE` would end up on the terminal.
        ):
            yield

    @contextmanager
    def row(self) -> Generator[ProgressRow]:
        self._rows.append(row := ProgressRow())
        try:
            yield row
        finally:
            self._rows.remove(row)

    def _render(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        for width in (1, None, None):
            grid.add_column(width=width, no_wrap=True)
        grid.add_column()
        for row in tuple(self._rows):  # Another thread draws.
            if row.cells:
                grid.add_row(self._spinner, *row.cells)
        return grid
