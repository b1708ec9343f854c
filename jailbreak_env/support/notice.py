"""A line that explains a wait, in a terminal or a notebook. A pipe or a log gets nothing."""

import contextlib
import math
import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator

PATIENCE = 1.0  # seconds of work before the line appears
PAUSE = 5.0  # seconds without work, after which a new wait begins


class SlowWorkNotice:
    """Shows its line once in each wait that is long, whether the work is in one piece or several.

    Only one thread may work at a time.
    """

    def __init__(self, line: str) -> None:
        self._line = line
        self._is_working = False
        self._is_shown = False
        self._seconds_worked = 0.0
        self._stopped_at = -math.inf

    @contextlib.contextmanager
    def during_work(self) -> Iterator[None]:
        """Count the time of a `with` block. Blocks may nest."""
        if self._is_working:
            yield
            return
        started_at = time.monotonic()
        if started_at - self._stopped_at > PAUSE:
            self._seconds_worked = 0.0
            self._is_shown = False
        timer = threading.Timer(PATIENCE - self._seconds_worked, self._show)
        try:
            self._is_working = True
            timer.start()
            yield
        finally:
            self._is_working = False
            timer.cancel()
            self._stopped_at = time.monotonic()
            self._seconds_worked += self._stopped_at - started_at

    def _show(self) -> None:
        # Workers share their parent's terminal, and each would repeat the line.
        if self._is_shown or multiprocessing.parent_process() is not None:
            return
        self._is_shown = True
        from rich.console import Console  # slow to import, and a warm start never needs it

        console = Console(stderr=True)
        with contextlib.suppress(OSError, ValueError):  # the stream may be closed
            if console.is_jupyter:
                print(self._line, flush=True)  # a notebook shows stderr in red
            elif console.file.isatty():
                print(self._line, file=sys.stderr, flush=True)  # above any progress bar
