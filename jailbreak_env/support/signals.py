"""Signals that wait until it is safe to stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

ECHO_SECONDS = 1.0  # one stop often arrives twice: from the terminal, and passed on by a launcher


@contextlib.contextmanager
def stop_requests(interrupt: bool = False) -> Iterator[list[int]]:
    """Take Ctrl-C, SIGTERM and SIGHUP as one request to save and stop.

    Yields a list, empty until a stop is asked for, of the signals that asked.
    The block goes on, to stop where it can save, and only a later Ctrl-C interrupts it. With
    `interrupt`, each of the three signals raises KeyboardInterrupt at once.
    """
    received: list[int] = []
    last = -float("inf")

    def request(number: int, _frame: FrameType | None) -> None:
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
def handlers_deferred() -> Iterator[None]:
    """Run Python's signal handlers only after this block, which must be short.

    For code that does not survive an exception at just any line, such as the one from Ctrl-C.
    """
    if threading.current_thread() is not threading.main_thread():  # no handler runs in it
        yield
        return
    installed = {int(number): signal.getsignal(number) for number in signal.Signals}
    handlers = {number: handler for number, handler in installed.items() if callable(handler)}
    received: dict[int, FrameType | None] = {}
    try:
        with contextlib.ExitStack() as undo:
            for number, handler in handlers.items():
                undo.callback(signal.signal, number, handler)
                signal.signal(number, received.__setitem__)
            yield
    finally:
        for number, frame in received.items():
            handlers[number](number, frame)
