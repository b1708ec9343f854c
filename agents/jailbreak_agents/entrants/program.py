"""Programs in any language as policies, named `exec:COMMAND`."""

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
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from jailbreak_agents.entrants.names import PROGRAM
from jailbreak_agents.entrants.process import Process
from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError, brief, check_seed
from jailbreak_env.support.files import typed_number

VERSION = 1  # of the protocol; keys may be added within a version
LONGEST_COMMAND = 1000
START_SECONDS = 15.0  # for a program's first answer, on top of the time limit


class Program:
    """A command that answers each line of JSON with a move. This is no sandbox.

    The program starts at the first request, without a shell. All copies of this object in one
    process share it. After a fault, the next request starts it anew. It has no `digest` unless you
    set one, since nothing shows what code and files a command will read.

    Args:
        command: the command line, split as a POSIX shell would split it.
        seed: decides the `seed` of each request, unless `new_game` gives another. None draws one.
        time_limit: seconds for each decision, or None for no limit. The first gets 15 more.
    """

    def __init__(
        self, command: str, seed: int | None = None, *, time_limit: float | None = 60
    ) -> None:
        self.name = PROGRAM + command
        self.time_limit = time_limit
        self._words = _split(command)
        self._folder = Path.cwd()
        self._seed = check_seed(seed)
        self._game_id: str | None = None
        self._connection = _find_connection(secrets.token_hex(16))

    @property
    def time_limit(self) -> float | None:
        """Seconds for each decision; the first gets START_SECONDS more. None is no limit."""
        return self._time_limit

    @time_limit.setter
    def time_limit(self, seconds: float | None) -> None:
        if seconds is not None and not (isinstance(seconds, numbers.Real) and float(seconds) > 0):
            raise ValueError(f"time_limit must be seconds above 0, or None, not {brief(seconds)}")
        self._time_limit = None if seconds is None else float(seconds)

    def another(self) -> Self:
        """A copy with a process of its own, which knows nothing of what this one is told."""
        twin = copy.copy(self)
        twin._connection = _find_connection(secrets.token_hex(16))
        return twin

    def new_game(self, seat: int, seed: int) -> Self:
        """The policy for one seat of one game, whose requests have a `game_id` of their own.

        Args:
            seat: the seat that it plays.
            seed: decides the `seed` of its requests.

        Returns:
            A copy that shares this one's process.
        """
        twin = copy.copy(self)
        twin._game_id = secrets.token_hex(8)
        twin._seed = seed
        return twin

    def act(self, view: BaseView) -> int | str:
        """Ask the program for a move.

        Args:
            view: that of the seat to move.

        Returns:
            An action id, or the move's name if the program placed leaders in it.

        Raises:
            ChildProcessError: the program crashed, or flooded its output.
            TimeoutError: it gave no answer in time.
            IllegalActionError: its answer is no legal move.
        """
        check_turn(view)
        request = _write_request(view, self._game_id, self._seed)
        seconds = self.time_limit or math.inf
        with self._connection.lock:
            try:
                answer = self._connection.ask(self._words, self._folder, request, seconds)
                return _read_answer(view, answer)
            except BaseException:  # Ctrl-C too: a late answer would pass for the next request's
                self._connection.stop(at_once=True)
                raise

    def close(self) -> None:
        """Stop the program and all that it started, here. A later request starts it again."""
        with self._connection.lock:
            self._connection.stop()


class _Connection:
    """The process that the copies of one `Program` share, however they were copied."""

    def __init__(self, key: str) -> None:
        self.lock = threading.RLock()
        self._key = key
        self._start_seconds = START_SECONDS
        self._longest_start = 0.0
        self._process: Process | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _find_connection, (self._key,)

    def ask(self, words: list[str], folder: Path, request: bytes, seconds: float) -> str:
        if self._process is not None:
            return self._process.ask(request, seconds)
        # A cluster's worker may lack the folder in which the command was given.
        self._process = Process(words, folder if folder.is_dir() else None)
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
        process = self._process
        self._process = None
        if process:
            process.stop(at_once)


_connections: weakref.WeakValueDictionary[str, _Connection] = weakref.WeakValueDictionary()


def _find_connection(key: str) -> _Connection:
    return _connections.setdefault(key, _Connection(key))


def _after_fork() -> None:
    """Close the inherited pipes. The parent's programs go on, and this process starts its own."""
    for connection in list(_connections.values()):
        connection.lock = threading.RLock()
        connection.stop(at_once=True)


if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)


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
    legal = view.legal_actions()
    history = view.log.of(0)
    raw_events = history.view(f"V{history.itemsize}").tolist()
    request = {
        "protocol": VERSION,
        "game": view.spec.name,
        "game_id": game_id,
        "seed": derive_seed(seed, len(history)) >> 33,  # 31 bits suit any language
        "legal_actions": legal,
        "legal_moves": [view.spec.action_names[action] for action in legal],
        **{name: getattr(view, name) for name in _properties(type(view))},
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


def _properties(kind: type) -> list[str]:
    """The public properties of a game's view, but for those that are sent in another form."""
    unsent = ("action_mask", "history", "key", "observation")
    names = (name for name in dir(kind) if name[0] != "_" and name not in unsent)
    return [name for name in names if isinstance(getattr(kind, name), property)]


@functools.lru_cache(maxsize=1 << 14)  # every request repeats the events of the one before
def _write_event(spec: GameSpec, dtype: np.dtype, raw: bytes) -> dict[str, Any]:
    (event,) = spec.read_events(np.frombuffer(raw, dtype))
    move = spec.action_names[event.action]
    return {**dataclasses.asdict(event), "move": move, "text": str(event)}
