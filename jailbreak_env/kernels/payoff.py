"""Who won, and what each seat is paid.

`point_value` is the margin reward for a point of one's own: negative where low scores win.
"""

from typing import Any

import numpy as np

from jailbreak_env.kernels.compile import Struct, inline, light_kernel

LARGEST_REWARD = float(np.finfo(np.float32).max)


@inline
def win_share(scores: Any, players: int, seat: int, point_value: float) -> float:
    """The seats with the best score divide a share of 1."""
    winners = 0
    for other in range(players):
        if (scores[other] - scores[seat]) * point_value > 0:
            return 0.0
        winners += scores[other] == scores[seat]
    return 1 / winners


@inline
def lead(points: Any, players: int, seat: int) -> float:
    """A seat's points, less the mean of the others'."""
    others = 0
    for other in range(players):
        others += points[other] * (other != seat)
    return points[seat] - others / (players - 1)


@inline
def pay(state: Struct, point_value: float, for_win: bool, rewards: np.ndarray, row: int) -> None:
    """Add the rewards for the points just scored. They sum to zero over the seats."""
    players = state.num_players
    for seat in range(players):
        if not for_win:
            rewards[row, seat] += lead(state.points, players, seat) * point_value
        elif state.is_over and not state.truncated:
            share = win_share(state.scores, players, seat, point_value)
            rewards[row, seat] += (share * players - 1) / (players - 1)


@light_kernel
def pay_one(states: np.ndarray, point_value: float, for_win: bool, rewards: np.ndarray) -> None:
    pay(states[0], point_value, for_win, rewards, 0)


@light_kernel
def add_rewards(paid: np.ndarray, rows: np.ndarray, rewards: np.ndarray) -> int:
    """Add `paid[i]` to `rewards[rows[i]]`. Returns -1, or the first i that is not finite."""
    for i in range(len(rows)):
        for seat in range(paid.shape[1]):
            if not abs(paid[i, seat]) <= LARGEST_REWARD:
                return i
            rewards[rows[i], seat] += paid[i, seat]
    return -1


@light_kernel
def rate_scores(scores: np.ndarray, point_value: float, for_win: bool, out: np.ndarray) -> None:
    """Each seat's share of the win, or else its margin in points, at `[game, seat]`."""
    games, players = scores.shape
    for game in range(games):
        for seat in range(players):
            if for_win:
                out[game, seat] = win_share(scores[game], players, seat, point_value)
            else:
                out[game, seat] = lead(scores[game], players, seat) * np.sign(point_value)
