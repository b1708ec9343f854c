"""Figures as text, and a table of them for a terminal, or as Markdown, HTML, LaTeX or CSV.

A row of results holds a figure and its interval as `key` and `key_ci`.
"""

import csv
import dataclasses
import io
import math
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import rich.table
from markupsafe import Markup
from rich.console import Console
from rich.text import Text

from jailbreak_env.support.errors import printable
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import output_file
from jailbreak_experiments.reports import latex, render

UNLIMITED = 10_000  # columns, for output that no terminal will wrap
MOST_DECIMALS = 8
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # the last four are the full-width forms

Row = dict[str, Any]


def one_line(name: str) -> str:
    """A user's text with its control characters, line breaks included, spelled out."""
    return printable(name).replace("\n", "\\n")


def told_apart(names: Iterable[str]) -> list[str]:
    """Each name on one line, and with its place if another looks the same."""
    lines = [one_line(name) for name in names]
    return [f"{n} #{place}" if lines.count(n) > 1 else n for place, n in enumerate(lines, 1)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def and_list(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def percent(row: Row, key: str, sign: str = "") -> str:
    text = f"{100 * row[key]:{sign}z.1f}%"
    interval = row[f"{key}_ci"]
    if interval is None:
        return text
    return f"{text} [{100 * interval[0]:{sign}.1f}, {100 * interval[1]:{sign}.1f}]"


def number(row: Row, key: str, sign: str = "") -> str:
    """For a figure on any scale: with decimals for three digits of its interval's width."""
    interval = row[f"{key}_ci"]
    if interval is None or interval[0] == interval[1]:
        return f"{row[key]:{sign}z.4g}"
    decimals = min(max(2 - math.floor(math.log10(interval[1] - interval[0])), 0), MOST_DECIMALS)
    mean, low, high = (f"{value:{sign}z.{decimals}f}" for value in (row[key], *interval))
    return f"{mean} [{low}, {high}]"


def plus_minus(row: Row, key: str, sign: str = "", scale: float = 1, digits: int = 2) -> str:
    """For an interval that is symmetric."""
    text = f"{scale * row[key]:{sign}z.{digits}f}"
    interval = row[f"{key}_ci"]
    if interval is None:
        return text
    return f"{text} ± {scale * (interval[1] - interval[0]) / 2:.{digits}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    count = seconds / size
    return f"{count:.0f} {unit}" if count >= 10 else f"{count:.2g} {unit}"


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
            pad = str.ljust if index < self.labels else str.rjust
            rule = "---" if index < self.labels else "--:"
            width = max(map(len, [heading, rule, *cells]))
            columns.append([pad(cell, width) for cell in (heading, rule.rjust(width, "-"), *cells)])
        grid = "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
        title = self.title and f"**{_escape(self.title)}**"
        return "\n\n".join(filter(None, [title, grid, _escape(self.note)]))

    def html(self) -> Markup:
        """With a guess at the letters that a row needs, by which a page chooses its layout."""
        columns = zip(self.headings, *self.rows, strict=True)
        longest = (max(map(len, " ".join(column).split()), default=0) for column in columns)
        letters = sum(2 + min(max(length, 8), 16) for length in longest)
        return render("reports/templates/table.html", table=self, letters=letters)

    def latex(self) -> str:
        """A `tabular` that needs no package, with the note beneath it."""
        sides = "".join("l" if k < self.labels else "r" for k in range(len(self.headings)))
        head, *body = map(_latex_row, [self.headings, *self.rows])
        lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline", head, r"\hline", *body, r"\hline"]
        note = rf"\par{{\footnotesize {latex.escape(self.note)}}}"
        return "\n".join([*lines, r"\end{tabular}", note])


def _latex_row(cells: Sequence[str]) -> str:
    line = " & ".join(map(latex.escape, cells)) + r" \\"
    if line.lstrip().startswith(("[", "*")):  # which would join the \\ of the row before
        return rf"\relax {line}"
    return line


def write_csv(path: PathLike, rows: Iterable[Sequence[object]]) -> None:
    with output_file(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        csv.writer(text).writerows(rows)
        text.detach()  # flushes, and leaves the file for its owner to close


def as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(FORMULA_STARTS) else name


def text_of(*parts: Table | str, width: int = UNLIMITED) -> str:
    """Tables and lines as paragraphs. Those that are empty are left out."""
    texts = (part if isinstance(part, str) else part.text(width) for part in parts)
    return "\n\n".join(filter(None, texts))


def show(*parts: Table | str) -> None:
    """Print them, fitted to the terminal if there is one."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else UNLIMITED
    print(text_of(*parts, width=width), flush=True)


def _escape(text: str) -> str:
    return re.sub(r"[\\`*|<>&~]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
