"""An outside program as a policy."""

import dataclasses
import hashlib
import math
import numbers
import os
import secrets
import shlex
import shutil
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jailbreak_agents.programs.process import Process
from jailbreak_agents.programs.protocol import read_answer, write_request
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.view import BaseView
from jailbreak_env.support.errors import brief, check_seed

PREFIX = "exec:"
LONGEST_COMMAND = 1000
START_SECONDS = 15.0  # before a program's first read, on top of the time limit


class Program:
    """A command that answers each line of JSON with a move. This is no sandbox.

    It starts at the first request, without a shell. All copies of this object in one process share
    it. A crash or a flood raises ChildProcessError, a hang TimeoutError, and a wrong answer
    IllegalActionError; the next request then starts it anew.
    """

    def __init__(
        self, command: str, seed: int | None = None, *, time_limit: float | None = 60
    ) -> None:
        self.name, self.time_limit = PREFIX + command, time_limit
        self._words, self._folder = _split(command), Path.cwd()
        self._seed = check_seed(seed)
        self._line = _find_line(secrets.token_hex(16))

    @property
    def time_limit(self) -> float | None:
        """Seconds for each decision, not counting the program's start. None is no limit."""
        return self._time_limit

    @time_limit.setter
    def time_limit(self, seconds: Any) -> None:
        if seconds is not None and not (isinstance(seconds, numbers.Real) and float(seconds) > 0):
            raise ValueError(f"time_limit must be seconds above 0, or None, not {brief(seconds)}")
        self._time_limit = None if seconds is None else float(seconds)

    @property
    def digest(self) -> str:
        """A SHA-256 of the command, its executable, and each file that it names."""
        digest = hashlib.sha256(os.fsencode("\0".join(self._words)))
        first, *arguments = self._words
        values = [word.partition("=")[2] for word in arguments]  # as in --weights=net.bin
        for name in [shutil.which(first) or first, *arguments, *values]:
            if os.path.isfile(self._folder / name):  # noqa: PTH113 (Path's raises for long names)
                with (self._folder / name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def new_game(self, seat: int, seed: int) -> "_Seat":
        """The policy for one seat of one game, whose requests have a `game_id` of their own."""
        # An arena gives one seed to the same seat of a deal in each match, so games are numbered.
        return _Seat(self._ask, f"{seed:x}-{self._line.count_game()}", seed)

    def act(self, view: BaseView) -> int | str:
        """An action id, or the move's name if the program placed leaders in it."""
        return self._ask(view, None, self._seed)

    def close(self) -> None:
        """Stop the program and all that it started, here. A later request starts it again."""
        with self._line.lock:
            self._line.stop()

    def _ask(self, view: BaseView, game_id: str | None, seed: int) -> int | str:
        check_turn(view)
        request = write_request(view, game_id, seed)
        with self._line.lock:
            try:
                answer = self._line.ask(self._words, self._folder, request, self.time_limit)
                return read_answer(view, answer)
            except BaseException:  # Ctrl-C too: a late answer would pass for the next request's
                self._line.stop(at_once=True)
                raise


@dataclasses.dataclass(frozen=True)
class _Seat:
    ask: Callable[[BaseView, str, int], int | str]
    game_id: str
    seed: int

    def act(self, view: BaseView) -> int | str:
        return self.ask(view, self.game_id, self.seed)


class _Line:
    """The connection that the copies of one `Program` share, however they were copied."""

    def __init__(self, key: str) -> None:
        self.lock = threading.RLock()
        self._key, self._games, self._start_seconds = key, 0, START_SECONDS
        self._process: Process | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_line, (self._key,)

    def count_game(self) -> int:
        with self.lock:
            self._games += 1
            return self._games

    def ask(self, words: list[str], folder: Path, request: bytes, seconds: float | None) -> str:
        # A cluster's worker may lack the folder in which the command was given.
        self._process = self._process or Process(words, folder if folder.is_dir() else None)
        try:
            return self._process.ask(request, seconds or math.inf, self._start_seconds)
        except TimeoutError:
            if not self._process.has_read:  # do not wait that long again in every game
                self._start_seconds = 0
            raise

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


def _split(command: str) -> list[str]:
    """The command's words, checked now so that a typing error is not taken for a crash."""
    if os.name != "posix":
        raise ValueError(f"{PREFIX} needs Linux or macOS; on Windows, use WSL")
    if len(command) > LONGEST_COMMAND or "\0" in command:
        raise ValueError(f"a command is at most {LONGEST_COMMAND} characters, with no NUL")
    try:
        words = [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111
    except ValueError as error:
        raise ValueError(f"cannot read the command {brief(command)}: {error}") from None
    if not words:
        raise ValueError(f'{PREFIX} needs a command, as in "{PREFIX}python bot.py"')
    if not shutil.which(words[0]):
        raise ValueError(
            f"cannot run {words[0]!r}: it is neither on the PATH nor the path of an executable "
            f'file. A script needs its interpreter, as in "{PREFIX}python bot.py"'
        )
    return words
