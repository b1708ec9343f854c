"""What every command gets: `~` in its paths, a clean stop, and no success that it did not earn."""

import contextlib
import functools
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jailbreak_env.support.errors import describe_exception, place_in_user_code
from jailbreak_env.support.files import user_path
from jailbreak_experiments.terminal import printable


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """A command ends early with `typer.Exit`, so a `SystemExit` comes from the user's code."""

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        paths = {name: user_path(value) for name, value in flags.items() if isinstance(value, Path)}
        try:
            command(**flags | paths)
        except (SystemExit, EOFError) as error:  # Typer would report the second as "Aborted!"
            raise ValueError(f"the work is not done: code {describe_exception(error)}") from error

    return run


def explain(error: BaseException) -> str:
    place = place_in_user_code(error.__cause__ or error)
    return str(error) if place in str(error) else f"{error}{place}"


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Print a warning as one line, without the source line that Python would quote."""

    def show(message: Warning | str, *_origin: Any, **_more: Any) -> None:
        print(f"Warning: {printable(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextlib.contextmanager
def stop_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the command as Ctrl-C does, so that it saves what it has."""
    received: list[int] = []

    def interrupt(number: int, _frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    numbers = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores SIGHUP on purpose
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except SystemExit:
            if not received:
                raise
            raise SystemExit(128 + received[0]) from None
