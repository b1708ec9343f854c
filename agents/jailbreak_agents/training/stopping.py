"""Signals as a request to save and stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

ECHO_SECONDS = 1.0  # one stop often arrives twice: from the terminal, and passed on by a launcher


class Stopped(KeyboardInterrupt):
    """A run was asked to stop, and has saved its work."""


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn Ctrl-C, SIGTERM and SIGHUP into an event. Only a later Ctrl-C interrupts at once."""
    requested, first = threading.Event(), 0.0

    def request(number: int, _frame: Any) -> None:
        nonlocal first
        if not first:
            first = time.monotonic()
            requested.set()
        elif number == signal.SIGINT and time.monotonic() > first + ECHO_SECONDS:
            raise KeyboardInterrupt

    numbers = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            before = signal.getsignal(number)
            # `nohup` ignores SIGHUP on purpose, and None is a handler that cannot be put back.
            if before is not None and (number.name, before) != ("SIGHUP", signal.SIG_IGN):
                undo.callback(signal.signal, number, signal.signal(number, request))
        yield requested
