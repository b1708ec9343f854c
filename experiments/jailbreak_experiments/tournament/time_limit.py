"""A limit on the time that a Python policy may take over a decision."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.view import Views

AGAIN_SECONDS = 0.05  # between alarms, if the first did not stop the policy


class Limited:
    """A player under the limit. Having `new_game`, it is asked for one decision at a time."""

    def __init__(self, player: Player, seconds: float) -> None:
        self._player, self._seconds = player, seconds

    def new_game(self, seat: int, seed: int) -> "Limited":
        seated = _within(self._seconds, lambda: self._player.new_game(seat, seed))
        return Limited(seated, self._seconds)

    def act_batch(self, views: Views) -> Any:
        return _within(self._seconds, lambda: self._player.decide(views))


class _Alarm(BaseException):
    """Not an Exception, which the policy might catch."""


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """Time that Numba takes to compile or load a kernel is not the policy's, and does not count.

    Only a main thread on Unix can be interrupted. Elsewhere a late answer is refused when it comes.
    """
    compiling, started = event.TimingListener(), time.perf_counter()

    late = TimeoutError(f"it gave no answer within the time limit of {seconds:g} s")
    can_ring = (
        hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    )
    running = True

    def is_late() -> bool:
        excused = compiling.duration if compiling.done else 0
        return time.perf_counter() - started - excused > seconds

    def ring(_number: int, _frame: Any) -> None:
        if running and is_late() and not global_compiler_lock.is_locked():
            raise _Alarm

    with event.install_listener("numba:compiler_lock", compiling), contextlib.ExitStack() as undo:
        try:
            if can_ring:
                undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, ring))
                undo.callback(
                    signal.setitimer, signal.ITIMER_REAL, *signal.getitimer(signal.ITIMER_REAL)
                )
                signal.setitimer(signal.ITIMER_REAL, seconds, AGAIN_SECONDS)
            answer = call()
        except _Alarm as alarm:
            raise late.with_traceback(alarm.__traceback__) from None
        finally:
            running = False
    if is_late():
        raise late
    return answer
