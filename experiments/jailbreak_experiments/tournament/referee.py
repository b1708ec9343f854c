"""Holding policies to the conditions: who is at fault, how long each takes, and its limits."""

import collections
import contextlib
import json
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.play import WrongAnswerError
from jailbreak_env.engine.policy import Baseline, Player
from jailbreak_env.engine.view import Views
from jailbreak_env.support.errors import describe_exception

LONGEST_FAULT = 300  # characters kept of a fault that only forfeits
AGAIN_SECONDS = 0.05  # between alarms, if the first did not stop the policy


class PolicyError(ValueError):
    """A policy raised, chose an illegal move, or ran out of time.

    `policy` is its name, `seed` the run's seed, `deal` the deal's number, and `position` the table
    that it faced, which `Game.from_position(position, **options)` restores.
    """

    def __init__(
        self,
        policy: str,
        problem: str,
        seed: int,
        deal: int,
        position: dict[str, Any],
        options: dict[str, Any],
    ) -> None:
        super().__init__(policy, problem, seed, deal, position, options)  # so that it pickles
        self.policy, self.seed, self.deal, self.position = policy, seed, deal, position
        self.options, self._problem = options, problem

    def __str__(self) -> str:
        return (
            f"policy {self.policy} {self._problem}\n"
            f"This was deal {self.deal} of seed {self.seed}. "
            "Game.from_position(position, **options) restores the decision:\n"
            f"options = {self.options}\nposition = {json.dumps(self.position)}"
        )


class Referee:
    """For games of the run with this seed. `deals` has the number of each row's deal."""

    def __init__(
        self,
        games: Games,
        players: Sequence[Player],
        seed: int,
        deals: np.ndarray,
        forfeits: bool = False,
    ) -> None:
        self._games, self._players, self._seed, self._deals = games, players, seed, deals
        self._forfeits = forfeits
        self._warm = [all(m.baseline >= 0 for m in each.members or [each]) for each in players]
        self.times = np.zeros((len(players), 2))  # seconds and decisions
        self.first_faults = [""] * len(players)

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        for player in players:
            if self._warm[player]:  # a first call may have to load or compile something
                self.times[player] += seconds, decisions
            self._warm[player] = True

    def fault(self, player: int, row: int, error: BaseException) -> None:
        cause = None if isinstance(error, WrongAnswerError) else error
        problem, deal = describe_exception(cause) if cause else str(error), int(self._deals[row])
        if not self._forfeits:
            name, game = self._players[player].name, self._games.game(row)
            raise PolicyError(
                name, problem, self._seed, deal, game.position(), game.options
            ) from cause
        if not self.first_faults[player]:
            self.first_faults[player] = f"in deal {deal}, {problem}"[:LONGEST_FAULT]


class Rationed:
    """A slow player, not asked forced moves. After `ration` others, `random` plays for it."""

    def __init__(self, player: Player, ration: int, counts: collections.Counter[str]) -> None:
        self._player, self._ration, self._counts = player, ration, counts
        if player.remembers:  # having this method would cost any other player its batches
            self.new_game = lambda *game: Rationed(player.new_game(*game), ration, counts)

    def act_batch(self, views: Views) -> list[Any]:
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
