"""Limits on a player: of the decisions that it is asked for, and of the time that each takes."""

import collections
import contextlib
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from jailbreak_env.engine.policy import Baseline, Player
from jailbreak_env.engine.view import Views

AGAIN_SECONDS = 0.05  # between alarms, if the first did not stop the policy

Answer = TypeVar("Answer")


class Rationed:
    """A slow player, asked for at most `ration` decisions and never for a forced move.

    `random` makes its other moves.
    """

    def __init__(self, player: Player, ration: int, counts: collections.Counter[str]) -> None:
        self._player = player
        self._ration = ration
        self._counts = counts
        if player.remembers:  # having this method would cost any other player its batches
            self.new_game = lambda *game: Rationed(player.new_game(*game), ration, counts)

    def act_batch(self, views: Views) -> list[object]:
        answers = Baseline("random").act_batch(views).tolist()
        choices = np.flatnonzero(np.count_nonzero(views.action_mask, axis=1) > 1)
        asked = choices[: self._ration - self._counts["decisions_asked"]]
        if len(asked):
            for place, answer in zip(asked, self._player.decide(views[asked]), strict=True):
                answers[place] = answer
        self._counts.update(decisions_asked=len(asked), moves_by_random=len(choices) - len(asked))
        return answers


class Limited:
    """A player under a time limit. Having `new_game`, it is asked for one decision at a time."""

    def __init__(self, player: Player, seconds: float) -> None:
        self._player = player
        self._seconds = seconds

    def new_game(self, seat: int, seed: int) -> "Limited":
        seated = _within(self._seconds, lambda: self._player.new_game(seat, seed))
        return Limited(seated, self._seconds)

    def act_batch(self, views: Views) -> Sequence[object]:
        return _within(self._seconds, lambda: self._player.decide(views))


class _Alarm(BaseException):
    """Not an Exception, which the policy might catch."""


def _within(seconds: float, call: Callable[[], Answer]) -> Answer:
    """Time that Numba takes to compile or load a kernel is not the policy's, and does not count.

    Only a main thread on Unix can be interrupted. Elsewhere a late answer is refused when it comes.
    """
    compiling = event.TimingListener()
    started = time.perf_counter()
    late = TimeoutError(f"it gave no answer within the time limit of {seconds:g} s")
    can_ring = (
        hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    )
    running = True

    def is_late() -> bool:
        excused = compiling.duration if compiling.done else 0
        return time.perf_counter() - started - excused > seconds

    def ring(_number: int, _frame: object) -> None:
        if running and is_late() and not global_compiler_lock.is_locked():
            raise _Alarm

    with event.install_listener("numba:compiler_lock", compiling), contextlib.ExitStack() as undo:
        try:
            if can_ring:
                handler = signal.signal(signal.SIGALRM, ring)
                undo.callback(signal.signal, signal.SIGALRM, handler)
                timer = signal.getitimer(signal.ITIMER_REAL)
                undo.callback(signal.setitimer, signal.ITIMER_REAL, *timer)
                signal.setitimer(signal.ITIMER_REAL, seconds, AGAIN_SECONDS)
            answer = call()
        except _Alarm as alarm:
            raise late.with_traceback(alarm.__traceback__) from None
        finally:
            running = False
    if is_late():
        raise late
    return answer
