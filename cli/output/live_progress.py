"""Live progress on a terminal: a row for each wait, below what has been printed."""

import asyncio
import sys

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from covey.cli.output.text import clean, clean_lines

_BAR_WIDTH = 16


class LiveProgress(Live):
    def __init__(self) -> None:
        self._rows: dict[asyncio.Task[object] | None, list[RenderableType]] = {}
        self._spinner = Spinner("line" if sys.stdout.encoding != "utf-8" else "dots", style="cyan")
        super().__init__(
            console=Console(file=sys.stdout, soft_wrap=True),
            refresh_per_second=8,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),  # Or `2>FILE` would end up on the terminal.
        )

    def show(self, label: str, text: str, steps: tuple[int, int] | None) -> None:
        """Set the row of the calling asyncio task. The row is drawn until that task ends."""
        bar = ProgressBar(max(steps[1], 1), steps[0], _BAR_WIDTH) if steps else Text()
        # As `Text`, so that nothing in them is read as markup.
        self._rows[asyncio.current_task()] = [
            Text(clean(label), "bold"),
            bar,
            Text(clean_lines(text), no_wrap=False, overflow="fold"),
        ]

    def get_renderable(self) -> Table:
        grid = Table.grid(padding=(0, 1))
        for width in (1, None, None):
            grid.add_column(width=width, no_wrap=True)
        grid.add_column()
        for task, cells in self._rows.copy().items():  # Another thread draws.
            if task and not task.done():
                grid.add_row(self._spinner, *cells)
        return grid
