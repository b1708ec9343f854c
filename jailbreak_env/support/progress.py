"""A progress bar for a terminal or a notebook. It leaves nothing behind, and nothing in a log."""

import contextlib
import datetime
import html
import sys
import time
from collections.abc import Callable
from typing import Self

from rich import progress
from rich.console import Console

from jailbreak_env.support.errors import printable

REFRESHES = 4  # in a second


class Progress(contextlib.ExitStack):
    """A bar of `total` units for the length of a `with` block, and lines of text that stay.

    Without `wanted` it shows neither. With `show`, the bar is handed to that function as HTML, and
    at the end as an empty string.
    """

    def __init__(
        self,
        unit: str,
        total: float,
        done: float = 0,
        wanted: bool = True,
        show: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__()
        self._unit = printable(unit)
        self._total = total
        self._done = done
        self._wanted = wanted
        self._show = show
        self._console = Console(stderr=True)
        self._bar: progress.Progress | None = None
        self._started = time.monotonic()
        self._shown = -float("inf")

    def __enter__(self) -> Self:
        if self._wanted and self._show is None and self._console.is_jupyter:
            self._show = _notebook_output()
        if self._show is not None:
            self.callback(self._show, "")
        elif self._wanted and sys.stderr.isatty():  # rich would heed FORCE_COLOR in a pipe
            self._bar = _terminal_bar(self._console)
            self._task = self._bar.add_task(self._unit, total=self._total)
            self._bar.reset(self._task, completed=int(self._done))  # earlier work has no speed
            self._bar.start()
            self.callback(self._stop, self._bar)
        self.advance(0)
        return self

    def advance(self, count: float) -> None:
        """Count more units as done."""
        self.move_to(self._done + count)

    def move_to(self, done: float) -> None:
        self._done = min(done, self._total)
        now = time.monotonic()
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done)
        elif self._show is not None and now - self._shown > 1 / REFRESHES:
            self._shown = now
            gone = datetime.timedelta(seconds=int(now - self._started))
            self._show(
                f'<progress value="{self._done}" max="{self._total}"></progress> '
                f"{self._done:,.0f}/{self._total:,.0f} {html.escape(self._unit)}, {gone} gone"
            )

    def say(self, line: str) -> None:
        """Print a line that stays, in a log too."""
        with contextlib.suppress(OSError):  # a terminal that has hung up must not cost the work
            if self._bar is not None:
                self._console.out(printable(line), highlight=False)
            elif self._wanted:
                stream = sys.stdout if self._console.is_jupyter else sys.stderr  # not in red
                print(printable(line), file=stream, flush=True)

    @staticmethod
    def _stop(bar: progress.Progress) -> None:
        with contextlib.suppress(OSError):
            bar.stop()


def _notebook_output() -> Callable[[str], None]:
    """A plain output. Rich's is a widget: it swallows printed lines, and cannot be saved."""
    from IPython.display import display

    output = display({"text/plain": ""}, raw=True, display_id=True)
    return lambda bar: output.update({"text/html": bar, "text/plain": ""}, raw=True)


def _terminal_bar(console: Console) -> progress.Progress:
    return progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
        progress.TextColumn("gone,"),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=REFRESHES,
        speed_estimate_period=600,  # a search policy can take minutes over one chunk
    )
