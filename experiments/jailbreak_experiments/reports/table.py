"""One table of text, three ways."""

import dataclasses
import io
import re
import shutil
import sys
from collections.abc import Sequence

import rich.table
from markupsafe import Markup
from rich.console import Console
from rich.text import Text

from jailbreak_experiments.reports import render

UNLIMITED = 10_000  # columns, for output that no terminal will wrap


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1  # how many columns are words and not figures
    # For HTML: a tint for each cell, from -1 (orange) to 1 (blue).
    tints: Sequence[Sequence[float]] | None = None

    def text(self, width: int = UNLIMITED) -> str:
        grid = rich.table.Table(box=None, pad_edge=False)
        for index, heading in enumerate(self.headings):
            side: rich.console.JustifyMethod = "left" if index < self.labels else "right"
            grid.add_column(Text(heading), justify=side, overflow="fold")
        for row in self.rows:
            grid.add_row(*map(Text, row))  # as Text, so that brackets are not read as markup
        page = io.StringIO()
        console = Console(file=page, width=width, color_system=None, force_jupyter=False)
        console.print(Text(self.title), grid)
        if self.note:
            console.print(Text(self.note), width=min(width, 100))
        return "\n".join(line.rstrip() for line in page.getvalue().splitlines())

    def markdown(self) -> str:
        """Aligned, so that it also reads well as plain text."""
        columns = []
        for index, column in enumerate(zip(self.headings, *self.rows, strict=True)):
            heading, *cells = map(_escape, column)
            pad, rule = (str.ljust, "---") if index < self.labels else (str.rjust, "--:")
            width = max(map(len, [heading, rule, *cells]))
            columns.append([pad(cell, width) for cell in (heading, rule.rjust(width, "-"), *cells)])
        grid = "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
        title = self.title and f"**{_escape(self.title)}**"
        return "\n\n".join(filter(None, [title, grid, _escape(self.note)]))

    def html(self) -> Markup:
        return render("reports/templates/table.html", table=self)


def show(*parts: Table | str) -> None:
    """Print tables and lines, fitted to the terminal if there is one."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else UNLIMITED
    text = "\n\n".join(part if isinstance(part, str) else part.text(width) for part in parts)
    print(text, flush=True)


def _escape(text: str) -> str:
    return re.sub(r"[\\`*|<>&~]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
