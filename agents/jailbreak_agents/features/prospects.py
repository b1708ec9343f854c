"""What one round of 1 A.M. Jailbreak does for a seat's chance to win the game.

Nothing but the totals passes from a round to the next. So a learner or a search can stop where the
round does, and be paid by them. Totals are `[games, seats]`, and `rounds_left` is `[games]`.
`xp` is the array library that they belong to: NumPy, or `jax.numpy` in compiled code.
"""

from types import ModuleType

import numpy as np

from jailbreak_env.one_am.state import POINT_VALUE

ROUND_SPREAD = 2.5  # points: the logistic scale of one round's luck between two seats
LONG_ODDS = 0.05  # a chance below this has the stakes of this one


def win_chances(totals: np.ndarray, rounds_left: np.ndarray, xp: ModuleType = np) -> np.ndarray:
    """Each seat's share of the win: exact when no round is left, and else a softmax."""
    behind = totals - totals.min(axis=1, keepdims=True)
    odds = xp.exp(-behind / (ROUND_SPREAD * xp.sqrt(xp.maximum(rounds_left, 1e-9)))[:, None])
    return odds / odds.sum(axis=1, keepdims=True)


def round_rewards(
    before: np.ndarray,
    after: np.ndarray,
    rounds_left: np.ndarray,
    for_win: bool,
    win_weight: float | None = None,
    xp: ModuleType = np,
) -> np.ndarray:
    """Each seat's reward for a round that leaves `rounds_left`: its margin, or a mix for the win.

    The gain in chances is scaled to be about as large as a margin, whatever the standings were, so
    that one network learns from all rounds alike. It is noisier than the margin, more so with more
    seats: a learner paid nine tenths by it won fewer five-player games than one paid margins.
    So its `win_weight` in the mix is by default 2 / (seats + 1).
    """
    points, seats = after - before, before.shape[1]
    margins = POINT_VALUE * (seats * points - points.sum(axis=1, keepdims=True)) / (seats - 1)
    if not for_win:
        return margins
    chances, stakes = _outlook(before, rounds_left + 1, xp)
    gains = (win_chances(after, rounds_left, xp) - chances) / stakes
    if win_weight is None:
        win_weight = 2 / (seats + 1)
    return margins + win_weight * (gains - margins)


def win_rewards(states: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The game's "win" reward that the movers expect, given the `round_rewards` that they do."""
    seats, movers = states["num_players"].max(), (np.arange(len(states)), states["to_move"])
    chances, stakes = _outlook(states["scores"][:, :seats], states["rounds"] - states["round"] + 1)
    return (seats * np.clip(chances[movers] + stakes[movers] * values, 0, 1) - 1) / (seats - 1)


def _outlook(
    totals: np.ndarray, rounds_left: np.ndarray, xp: ModuleType = np
) -> tuple[np.ndarray, np.ndarray]:
    """The chances as a round begins, and the chance that a reward of 1 stands for."""
    chances, fair = win_chances(totals, rounds_left, xp), 1 / totals.shape[1]
    odds = xp.clip(chances, LONG_ODDS, 1 - LONG_ODDS)
    points = ROUND_SPREAD * xp.sqrt(rounds_left.astype(float))[:, None] * abs(POINT_VALUE)
    return chances, xp.sqrt(odds * (1 - odds) * fair * (1 - fair)) / points
