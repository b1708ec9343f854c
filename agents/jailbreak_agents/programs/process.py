"""A running program that answers each line with a line, within limits of time and size."""

import contextlib
import math
import os
import select
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

KEEPER = Path(__file__).with_name("keeper.py")
MOST_ANSWER_BYTES, MOST_ERROR_BYTES = 4096, 1 << 20  # in one decision
QUOTED_BYTES = 500  # of its standard error, in a message
EXIT_SECONDS = 1.0  # to finish by itself, once its input has ended


class Process:
    """It stops with `stop`, when this object is dropped, or when this process dies."""

    def __init__(self, words: Sequence[str], folder: Path | None) -> None:
        # We hold both ends of its input, to see how much it has read.
        self._unread, self._input = _pipe()
        self._output, output = _pipe()
        self._errors, errors = _pipe()
        lifeline, our_end = _pipe()
        for pipe in (self._input, self._errors):
            os.set_blocking(pipe.fileno(), False)
        with output, errors, lifeline:
            keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", KEEPER, str(lifeline.fileno()), *words],
                stdin=self._unread,
                stdout=output,
                stderr=errors,
                pass_fds=[lifeline.fileno()],
                cwd=folder,
                start_new_session=True,  # Ctrl-C is for us to handle
            )
        self._keeper, self._said = keeper, b""
        self._pipes = self._input, our_end, self._unread, self._output, self._errors
        self._finish = weakref.finalize(self, _finish, keeper, self._pipes)

    def ask(self, request: bytes, seconds: float) -> str:
        sent, answer, error_bytes = 0, b"", 0
        deadline = time.monotonic() + seconds
        events = select.poll()
        events.register(self._input, select.POLLOUT)
        events.register(self._output, select.POLLIN)
        events.register(self._errors, select.POLLIN)
        while True:
            wait = min(max(deadline - time.monotonic(), 0), 1)
            ready = dict(events.poll(math.ceil(1000 * wait)))
            if self._errors.fileno() in ready:
                error_bytes += self._hear_errors()
                if error_bytes > MOST_ERROR_BYTES:
                    raise self._fault(f"wrote over {MOST_ERROR_BYTES:,} bytes to standard error")
            if self._output.fileno() in ready:
                answer += self._hear_output()
                if len(answer) > MOST_ANSWER_BYTES:
                    raise self._fault(f"flooded its output with over {MOST_ANSWER_BYTES:,} bytes")
                if b"\n" in answer:
                    return self._one_line(answer, len(request) - sent + self._unread_bytes())
            if self._input.fileno() in ready:
                sent += self._input.write(request[sent:]) or 0
                if sent == len(request):
                    events.unregister(self._input)
            if time.monotonic() > deadline:
                raise self._timeout(seconds, has_read=self._unread_bytes() < sent)

    def stop(self, at_once: bool = False) -> None:
        """Returns when the program and all that it started have ended."""
        for pipe in self._pipes if at_once else ():
            pipe.close()
        self._finish()

    def _unread_bytes(self) -> int:
        import fcntl  # not on Windows, where the package must still import
        import termios

        return int.from_bytes(fcntl.ioctl(self._unread, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _hear_errors(self) -> int:
        heard = self._errors.read(1 << 16) or b""
        self._said = (self._said + heard)[-QUOTED_BYTES:]
        return len(heard)

    def _hear_output(self) -> bytes:
        if heard := self._output.read(MOST_ANSWER_BYTES + 1):
            return heard
        try:
            status = self._keeper.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise self._fault("closed its output without answering") from None
        self._hear_errors()
        raise self._fault(f"exited with status {status} without answering")

    def _one_line(self, answer: bytes, unread: int) -> str:
        """Any other line would pass for the answer to a later request."""
        text = answer.decode("utf-8-sig", "replace")
        if unread > 1 or not text.endswith("\n") or text.count("\n") > 1:  # the 1 is the newline
            raise self._fault(
                f"wrote {text[:80]!r}, but may write only one line, after it has read each "
                "request. Other output belongs on standard error"
            )
        return text.strip()

    def _timeout(self, seconds: float, has_read: bool) -> OSError:
        late = f"gave no answer within its time limit, after {seconds:g} s"
        if not has_read:
            return self._fault(f"{late}, without ever reading the request", TimeoutError)
        return self._fault(f"{late}. Does it end each line, and flush it?", TimeoutError)

    def _fault(self, problem: str, kind: type[OSError] = ChildProcessError) -> OSError:
        said = self._said.decode(errors="replace").strip()
        return kind(f"the program {problem}" + (said and f"\nIts standard error ends: {said}"))


def _pipe() -> tuple[IO[bytes], Any]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb", 0)


def _finish(keeper: subprocess.Popen[bytes], pipes: Sequence[IO[bytes]]) -> None:
    """End the program's input, give it a moment to leave, then cut the lifeline."""
    pipes[0].close()
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            keeper.wait(EXIT_SECONDS)
    finally:
        for pipe in pipes:
            pipe.close()
    keeper.wait()
