"""Programs in any language as policies, named `exec:COMMAND`."""

import contextlib
import copy
import dataclasses
import functools
import math
import numbers
import os
import re
import secrets
import select
import shlex
import shutil
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, Self

import msgspec
import numpy as np

from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError, brief, check_seed
from jailbreak_env.support.files import typed_number

__all__ = ["Program"]

VERSION = 1  # of the protocol; keys may be added within a version
PROGRAM = "exec:"
LONGEST_COMMAND = 1000
START_SECONDS = 15.0  # for a program's first answer, on top of the time limit
MOST_ANSWER_BYTES, MOST_ERROR_BYTES = 4096, 1 << 20  # in one decision
QUOTED_BYTES = 500  # of its standard error, in a message
EXIT_SECONDS = 1.0  # to finish by itself, once its input has ended
REAPER = Path(__file__).with_name("reaper.py")


class Program:
    """A command that answers each line of JSON with a move. This is no sandbox.

    It starts at the first request, without a shell. All copies of this object in one process share
    it. A crash or a flood raises ChildProcessError, a hang TimeoutError, and a wrong answer
    IllegalActionError; the next request then starts it anew. It has no `digest`, since nothing
    shows what code and files a command will read.
    """

    def __init__(
        self, command: str, seed: int | None = None, *, time_limit: float | None = 60
    ) -> None:
        self.name, self.time_limit = PROGRAM + command, time_limit
        self._words, self._folder = _split(command), Path.cwd()
        self._seed = check_seed(seed)
        self._game_id: str | None = None
        self._line = _find_line(secrets.token_hex(16))

    @property
    def time_limit(self) -> float | None:
        """Seconds for each decision; the first gets START_SECONDS more. None is no limit."""
        return self._time_limit

    @time_limit.setter
    def time_limit(self, seconds: Any) -> None:
        if seconds is not None and not (isinstance(seconds, numbers.Real) and float(seconds) > 0):
            raise ValueError(f"time_limit must be seconds above 0, or None, not {brief(seconds)}")
        self._time_limit = None if seconds is None else float(seconds)

    def another(self) -> Self:
        """A copy with a process of its own, which knows nothing of what this one is told."""
        twin = copy.copy(self)
        twin._line = _find_line(secrets.token_hex(16))
        return twin

    def new_game(self, seat: int, seed: int) -> Self:
        """The policy for one seat of one game, whose requests have a `game_id` of their own."""
        twin = copy.copy(self)
        twin._game_id, twin._seed = secrets.token_hex(8), seed
        return twin

    def act(self, view: BaseView) -> int | str:
        """An action id, or the move's name if the program placed leaders in it."""
        check_turn(view)
        request, seconds = _write_request(view, self._game_id, self._seed), self.time_limit
        with self._line.lock:
            try:
                answer = self._line.ask(self._words, self._folder, request, seconds or math.inf)
                return _read_answer(view, answer)
            except BaseException:  # Ctrl-C too: a late answer would pass for the next request's
                self._line.stop(at_once=True)
                raise

    def close(self) -> None:
        """Stop the program and all that it started, here. A later request starts it again."""
        with self._line.lock:
            self._line.stop()


class _Line:
    """The connection that the copies of one `Program` share, however they were copied."""

    def __init__(self, key: str) -> None:
        self.lock = threading.RLock()
        self._key = key
        self._start_seconds, self._longest_start = START_SECONDS, 0.0
        self._process: _Process | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_line, (self._key,)

    def ask(self, words: list[str], folder: Path, request: bytes, seconds: float) -> str:
        if self._process is not None:
            return self._process.ask(request, seconds)
        # A cluster's worker may lack the folder in which the command was given.
        self._process = _Process(words, folder if folder.is_dir() else None)
        began = time.monotonic()
        try:
            answer = self._process.ask(request, seconds + self._start_seconds)
        except TimeoutError:
            # It hangs. Do not wait that long in every game, but only as long as a start has taken.
            self._start_seconds = min(2 * self._longest_start, START_SECONDS)
            raise
        self._longest_start = max(self._longest_start, time.monotonic() - began)
        return answer

    def stop(self, at_once: bool = False) -> None:
        process, self._process = self._process, None
        if process:
            process.stop(at_once)


_lines: weakref.WeakValueDictionary[str, _Line] = weakref.WeakValueDictionary()


def _find_line(key: str) -> _Line:
    return _lines.setdefault(key, _Line(key))


def _after_fork() -> None:
    """Close the inherited pipes. The parent's programs go on, and this process starts its own."""
    for line in list(_lines.values()):
        line.lock = threading.RLock()
        line.stop(at_once=True)


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)


class _Process:
    """A running program that answers each line with a line, within limits of time and size.

    It stops with `stop`, when this object is dropped, or when this process dies.
    """

    def __init__(self, words: Sequence[str], folder: Path | None) -> None:
        # We hold both ends of its input, to see how much it has read.
        self._unread, self._input = _pipe()
        self._output, output = _pipe()
        self._errors, errors = _pipe()
        lifeline, our_end = _pipe()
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
        self._reaper, self._said = reaper, b""
        self._pipes = self._input, our_end, self._unread, self._output, self._errors
        self._finish = weakref.finalize(self, _finish, reaper, self._pipes)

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
            status = self._reaper.wait(EXIT_SECONDS)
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


def _split(command: str) -> list[str]:
    """The command's words, checked now so that a typing error is not taken for a crash."""
    if os.name != "posix":
        raise ValueError(f"{PROGRAM} needs Linux or macOS; on Windows, use WSL")
    if len(command) > LONGEST_COMMAND or "\0" in command:
        raise ValueError(f"a command is at most {LONGEST_COMMAND} characters, with no NUL")
    try:
        words = [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111
    except ValueError as error:
        raise ValueError(f"cannot read the command {brief(command)}: {error}") from None
    if not words:
        raise ValueError(f'{PROGRAM} needs a command, as in "{PROGRAM}python bot.py"')
    if not shutil.which(words[0]):
        raise ValueError(
            f"cannot run {words[0]!r}: it is neither on the PATH nor the path of an executable "
            f'file. A script needs its interpreter, as in "{PROGRAM}python bot.py"'
        )
    return words


def _write_request(view: BaseView, game_id: str | None, seed: int) -> bytes:
    """One line of JSON, made from the view alone, so that it can hold no hidden card."""
    legal, names, history = view.legal_actions(), view.spec.action_names, view.log.of(0)
    raw_events = history.view(f"V{history.itemsize}").tolist()
    request = {
        "protocol": VERSION,
        "game": view.spec.name,
        "game_id": game_id,
        "seed": derive_seed(seed, len(history)) >> 33,  # 31 bits suit any language
        "legal_actions": legal,
        "legal_moves": [names[action] for action in legal],
        **{name: getattr(view, name) for name in _facts(type(view))},
        "text": str(view),
        "observation": view.observation.tolist(),
        "history": [_write_event(view.spec, history.dtype, event) for event in raw_events],
    }
    return msgspec.json.encode(request) + b"\n"


def _read_answer(view: BaseView, answer: str) -> int | str:
    """The legal action that an answer means, or its name if that places leaders."""
    move = typed_number(re.sub(r'^"(.*)"$', r"\1", answer))  # a JSON string is welcome too
    try:
        action, detail = legal_move(view.spec, view.states, move)
    except IllegalActionError as error:
        raise IllegalActionError(f"the program answered {brief(answer)}: {error}") from None
    return move if detail else action


def _facts(kind: type) -> list[str]:
    """The public properties of a game's view, but for those that are sent in another form."""
    unsent = ("action_mask", "history", "key", "observation")
    names = (name for name in dir(kind) if name[0] != "_" and name not in unsent)
    return [name for name in names if isinstance(getattr(kind, name), property)]


@functools.lru_cache(maxsize=1 << 14)  # every request repeats the events of the one before
def _write_event(spec: GameSpec, dtype: np.dtype, raw: bytes) -> dict[str, Any]:
    (event,) = spec.read_events(np.frombuffer(raw, dtype))
    move = spec.action_names[event.action]
    return {**dataclasses.asdict(event), "move": move, "text": str(event)}
