"""A progress bar that leaves nothing behind, and nothing in a log or a pipe."""

import contextlib
import datetime
import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from markupsafe import Markup
from rich import progress
from rich.console import Console

Advance = Callable[[int], None]  # counts more units as done
REFRESHES = 4  # in a second


def progress_bar(
    unit: str, total: int, done: int = 0, wanted: bool = True
) -> AbstractContextManager[Advance]:
    """A bar for a terminal or a notebook. It yields the function that moves it on."""
    console = Console(stderr=True)
    if wanted and console.is_jupyter:
        return html_progress(_notebook_output(), unit, total, done)
    if wanted and sys.stderr.isatty():
        return _terminal_progress(console, unit, total, done)
    return contextlib.nullcontext(lambda _count: None)


@contextlib.contextmanager
def html_progress(
    show: Callable[[str], None], unit: str, total: int, done: int = 0
) -> Iterator[Advance]:
    """A bar that is handed to `show` as HTML, and at the end as an empty string."""
    started, shown = time.monotonic(), -float("inf")
    bar = Markup('<progress value="{0}" max="{1}"></progress> {0:,}/{1:,} {2}, {3} gone')

    def advance(count: int) -> None:
        nonlocal done, shown
        done, now = done + count, time.monotonic()
        if now - shown > 1 / REFRESHES:
            shown = now
            show(str(bar.format(done, total, unit, str(datetime.timedelta(0, int(now - started))))))

    advance(0)
    try:
        yield advance
    finally:
        show("")


def _notebook_output() -> Callable[[str], None]:
    """A plain output. Rich's is a widget, which a saved notebook would refer to once it is gone."""
    from IPython.display import display

    output = display({"text/plain": ""}, raw=True, display_id=True)
    return lambda html: output.update({"text/html": html, "text/plain": ""}, raw=True)


@contextlib.contextmanager
def _terminal_progress(console: Console, unit: str, total: int, done: int) -> Iterator[Advance]:
    with progress.Progress(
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
    ) as bar:
        yield functools.partial(bar.advance, bar.add_task(unit, total=total, completed=done))
