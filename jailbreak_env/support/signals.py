"""Ctrl-C, SIGTERM and SIGHUP as one request to save and stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

ECHO_SECONDS = 1.0  # one stop often arrives twice: from the terminal, and passed on by a launcher


@contextlib.contextmanager
def stop_requests(interrupt: bool = False) -> Iterator[list[int]]:
    """Yield a list, empty until a stop is asked for, of the signals that asked.

    The block goes on, to stop where it can save, and only a later Ctrl-C interrupts it. With
    `interrupt`, each of the three signals raises KeyboardInterrupt at once.
    """
    received: list[int] = []
    last = -float("inf")

    def request(number: int, _frame: Any) -> None:
        nonlocal last
        if time.monotonic() > last + ECHO_SECONDS:
            last = time.monotonic()
            received.append(number)
            if interrupt or (number == signal.SIGINT and len(received) > 1):
                raise KeyboardInterrupt

    numbers = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            # `nohup` ignores SIGHUP on purpose, and None is a handler that cannot be put back.
            before = signal.getsignal(number)
            if before is not None and (number.name, before) != ("SIGHUP", signal.SIG_IGN):
                undo.callback(signal.signal, number, signal.signal(number, request))
        yield received


@contextlib.contextmanager
def stops_deferred() -> Iterator[None]:
    """Let a short block finish before any of those signals takes its usual effect."""
    with stop_requests() as received:
        yield
    for number in received:
        signal.raise_signal(number)
