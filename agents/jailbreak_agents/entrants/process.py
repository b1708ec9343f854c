"""A child process that answers each line with a line, and that cannot hang or flood its parent."""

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
from typing import IO

MOST_ANSWER_BYTES = 4096  # in one decision
MOST_ERROR_BYTES = 1 << 20  # likewise
QUOTED_BYTES = 500  # of its standard error, in a message
EXIT_SECONDS = 1.0  # to finish by itself, once its input has ended
REAPER = Path(__file__).with_name("reaper.py")


class Process:
    """A running program that answers each line with a line, within limits of time and size.

    It stops with `stop`, when this object is dropped, or when this process dies.
    """

    def __init__(self, words: Sequence[str], folder: Path | None) -> None:
        # We hold both ends of its input, to see how much it has read.
        self._unread, self._input = _pipe()
        self._output, output = _pipe()
        self._errors, errors = _pipe()
        lifeline, our_end = _pipe()  # the reaper kills the program when our end closes
        for pipe in (self._input, self._errors):
            os.set_blocking(pipe.fileno(), False)
        with output, errors, lifeline:
            reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", REAPER, str(lifeline.fileno()), *words],
                stdin=self._unread,
                stdout=output,
                stderr=errors,
                pass_fds=[lifeline.fileno()],
                cwd=folder,
                start_new_session=True,  # Ctrl-C is for us to handle
            )
        self._reaper = reaper
        self._error_tail = b""
        self._pipes = self._input, our_end, self._unread, self._output, self._errors
        self._finish = weakref.finalize(self, _finish, reaper, self._pipes)

    def ask(self, request: bytes, seconds: float) -> str:
        """Send one line, and return the line that answers it within `seconds`."""
        sent = 0
        answer = b""
        error_bytes = 0
        deadline = time.monotonic() + seconds
        events = select.poll()
        events.register(self._input, select.POLLOUT)
        events.register(self._output, select.POLLIN)
        events.register(self._errors, select.POLLIN)
        while True:
            wait = min(max(deadline - time.monotonic(), 0), 1)
            ready = dict(events.poll(math.ceil(1000 * wait)))
            if self._errors.fileno() in ready:
                error_bytes += self._read_errors()
                if error_bytes > MOST_ERROR_BYTES:
                    raise self._fault(f"wrote over {MOST_ERROR_BYTES:,} bytes to standard error")
            if self._output.fileno() in ready:
                answer += self._read_output()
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
        if at_once:
            for pipe in self._pipes:
                pipe.close()
        self._finish()

    def _unread_bytes(self) -> int:
        import fcntl  # not on Windows, where the package must still import
        import termios

        return int.from_bytes(fcntl.ioctl(self._unread, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _read_errors(self) -> int:
        received = self._errors.read(1 << 16) or b""
        self._error_tail = (self._error_tail + received)[-QUOTED_BYTES:]
        return len(received)

    def _read_output(self) -> bytes:
        received = self._output.read(MOST_ANSWER_BYTES + 1)
        if received:
            return received
        try:
            status = self._reaper.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise self._fault("closed its output without answering") from None
        self._read_errors()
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
        tail = self._error_tail.decode(errors="replace").strip()
        quoted = f"\nIts standard error ends: {tail}" if tail else ""
        return kind(f"the program {problem}{quoted}")


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb", 0), os.fdopen(writing, "wb", 0)


def _finish(reaper: subprocess.Popen[bytes], pipes: Sequence[IO[bytes]]) -> None:
    """End the program's input, give it a moment to leave, then cut the lifeline."""
    pipes[0].close()
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            reaper.wait(EXIT_SECONDS)
    finally:
        for pipe in pipes:
            pipe.close()
    reaper.wait()
