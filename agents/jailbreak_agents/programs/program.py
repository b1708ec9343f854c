"""An outside program as a policy: what it is sent, what it may answer, and who shares it."""

import copy
import dataclasses
import functools
import math
import numbers
import os
import re
import secrets
import shlex
import shutil
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from jailbreak_agents.programs.process import Process
from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError, brief, check_seed
from jailbreak_env.support.files import typed_number

VERSION = 1  # of the protocol; keys may be added within a version
PREFIX = "exec:"
LONGEST_COMMAND = 1000
START_SECONDS = 15.0  # for a program's first answer, on top of the time limit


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
        self.name, self.time_limit = PREFIX + command, time_limit
        self._words, self._folder = _split(command), Path.cwd()
        self._seed = check_seed(seed)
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

    def new_game(self, seat: int, seed: int) -> "_Seat":
        """The policy for one seat of one game, whose requests have a `game_id` of their own."""
        return _Seat(self._ask, secrets.token_hex(8), seed)

    def act(self, view: BaseView) -> int | str:
        """An action id, or the move's name if the program placed leaders in it."""
        return self._ask(view, None, self._seed)

    def close(self) -> None:
        """Stop the program and all that it started, here. A later request starts it again."""
        with self._line.lock:
            self._line.stop()

    def _ask(self, view: BaseView, game_id: str | None, seed: int) -> int | str:
        check_turn(view)
        request = _write_request(view, game_id, seed)
        with self._line.lock:
            try:
                seconds = self.time_limit or math.inf
                return _read_answer(
                    view, self._line.ask(self._words, self._folder, request, seconds)
                )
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
        self._key = key
        self._start_seconds, self._longest_start = START_SECONDS, 0.0
        self._process: Process | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_line, (self._key,)

    def ask(self, words: list[str], folder: Path, request: bytes, seconds: float) -> str:
        if self._process is not None:
            return self._process.ask(request, seconds)
        # A cluster's worker may lack the folder in which the command was given.
        self._process, began = Process(words, folder if folder.is_dir() else None), time.monotonic()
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
