"""A user's own reward: a function of the rounds that have just ended."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import payoff
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.support.errors import UsersCodeError, brief

_add_rewards = EntryPoints(payoff.add_rewards)


@dataclasses.dataclass(slots=True)
class RoundEnd:
    """What a reward function is called with: n rounds that have just ended, in any games.

    The function returns each seat's reward for each of them, `[n, players]`. Which rounds share a
    call depends on the batch, so a row's reward should depend on that row alone.

    Attributes:
        hands: int64 `[n, players, 9]`. The cards left to each seat: how many of the values 1 to 8,
            then how many leaders. Their sum is the seat's points for the round.
        totals: int64 `[n, players]`. Each seat's points so far, this round's included.
        game_over: bool `[n]`. Whether it was the game's last round.
    """

    hands: np.ndarray
    totals: np.ndarray
    game_over: np.ndarray


RewardFunction: TypeAlias = Callable[[RoundEnd], ArrayLike]
# Where kernels note rounds as they end: an array of entries, and how many of them are filled.
RoundLog: TypeAlias = tuple[np.ndarray, np.ndarray]


def new_round_log(spec: GameSpec, room: int) -> RoundLog:
    """An empty log with room for that many rounds."""
    return np.zeros(room, _entry_dtype(spec)), np.zeros(1, np.int64)


@functools.cache
def _entry_dtype(spec: GameSpec) -> np.dtype:
    seats = spec.table_sizes[-1]
    hands = spec.blank_state({}).dtype["hands"]
    fields = [
        ("row", np.int64),
        ("totals", np.int16, (seats,)),
        ("hands", hands),
        ("game_over", np.bool_),
    ]
    return np.dtype(fields, align=True)


def pay_logged_rounds(function: RewardFunction, round_log: RoundLog, rewards: np.ndarray) -> None:
    """Empty the log, and add the reward for each of its rounds to `rewards[game, seat]`."""
    entries, filled = round_log
    count = filled.item()
    if not count:
        return
    filled[0] = 0
    players = rewards.shape[1]
    end = RoundEnd(
        entries["hands"][:count, :players].astype(np.int64),
        entries["totals"][:count, :players].astype(np.int64),
        entries["game_over"][:count].copy(),
    )
    pay_rounds(function, end, entries["row"][:count].copy(), rewards)


def check_signature(function: RewardFunction) -> None:
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # compiled code may have none
        return
    try:
        signature.bind(None)
    except TypeError as error:
        raise ValueError(
            f"{_describe(function)} must take one argument, a RoundEnd: {error}"
        ) from None


def pay_rounds(
    function: RewardFunction, end: RoundEnd, rows: np.ndarray, rewards: np.ndarray
) -> None:
    """Call the function, check its answer, and add that to `rewards[rows]`."""
    shape = len(rows), rewards.shape[1]
    answer = function(end)
    paid = _as_numbers(answer)
    if paid is None or paid.shape != shape:
        found = brief(answer) if paid is None else f"shape {paid.shape}"
        raise UsersCodeError(
            f"{_describe(function)} returned {found}. It must return a number for each round "
            f"and seat: here shape {shape}"
        )
    refused = _add_rewards[rewards.dtype](paid, rows, rewards)
    if refused >= 0:
        raise UsersCodeError(
            f"{_describe(function)} returned {paid[refused].tolist()} for the hands "
            f"{end.hands[refused].tolist()}. Rewards must be finite, also as float32"
        )


def _as_numbers(answer: Any) -> np.ndarray | None:
    """A fresh float64 array; None unless the answer is an array of real numbers or bools."""
    try:
        array = np.asarray(answer)
    except ValueError:  # rows of different lengths
        return None
    return array.astype(np.float64, order="C") if array.dtype.kind in "biuf" else None


def _describe(function: Any) -> str:
    """Such as "the reward function team (rewards.py, line 3)"."""
    function = inspect.unwrap(getattr(function, "func", function))  # see through partials
    name = getattr(function, "__name__", type(function).__name__)
    code = getattr(function, "__code__", None)
    place = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
    return f"the reward function {name}{place}"
