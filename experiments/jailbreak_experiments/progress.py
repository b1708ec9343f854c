"""A progress bar that leaves nothing behind, and nothing in a log or a pipe."""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console


@contextlib.contextmanager
def progress_bar(
    unit: str, total: int, done: int = 0, wanted: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yields the function that counts more units as done."""
    console = Console(stderr=True)
    in_notebook = console.is_jupyter and importlib.util.find_spec("ipywidgets") is not None
    if not wanted or not (in_notebook or (sys.stderr.isatty() and not console.is_jupyter)):
        yield lambda _count: None
        return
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
        refresh_per_second=4,
        speed_estimate_period=600,  # a search policy can take minutes over one chunk
    ) as bar:
        yield functools.partial(bar.advance, bar.add_task(unit, total=total, completed=done))
