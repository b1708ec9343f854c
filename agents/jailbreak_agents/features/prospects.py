"""What one round of 1 A.M. Jailbreak does for a seat's chance to win the game.

Nothing but the totals passes from a round to the next. So a learner or a search can stop where the
round does, and be paid by them. Totals are `[games, seats]`, and `rounds_left` is `[games]`.
`xp` is the library of the arrays: NumPy or `jax.numpy`.
"""

from types import ModuleType

import numpy as np

from jailbreak_env.one_am.state import POINT_VALUE

ROUND_SPREAD = 2.5  # points: the logistic scale of one round's luck between two seats
LONG_ODDS = 0.05  # a chance below this has the stakes of this one


def win_chances(totals: np.ndarray, rounds_left: np.ndarray, xp: ModuleType = np) -> np.ndarray:
    """Each seat's share of the win: exact when no round is left, and else a softmax."""
    behind = totals - totals.min(axis=1, keepdims=True)
    spread = ROUND_SPREAD * xp.sqrt(xp.maximum(rounds_left, 1e-9))
    odds = xp.exp(-behind / spread[:, None])
    return odds / odds.sum(axis=1, keepdims=True)


def round_rewards(
    before: np.ndarray,
    after: np.ndarray,
    rounds_left: np.ndarray,
    for_win: bool,
    win_weight: float | None = None,
    xp: ModuleType = np,
) -> np.ndarray:
    """Each seat's reward for a round: its margin, or a mix of that and its gain in chances.

    The gain in chances is scaled to be about as large as a margin, whatever the standings were, so
    that one network learns from all rounds alike. It is noisier than the margin, more so with more
    seats: a learner paid nine tenths by it won fewer five-player games than one paid margins.

    Args:
        before: The totals as the round began.
        after: The totals as it ended.
        rounds_left: The rounds that follow it.
        for_win: Whether to mix in the gain in chances.
        win_weight: The share of that gain in the mix. By default `2 / (seats + 1)`.
        xp: The library of the arrays.

    Returns:
        The rewards, `[games, seats]`.
    """
    points = after - before
    seats = before.shape[1]
    margins = POINT_VALUE * (seats * points - points.sum(axis=1, keepdims=True)) / (seats - 1)
    if not for_win:
        return margins
    if win_weight is None:
        win_weight = 2 / (seats + 1)
    chances, stakes = _chances_and_stakes(before, rounds_left + 1, xp)
    gains = (win_chances(after, rounds_left, xp) - chances) / stakes
    return margins + win_weight * (gains - margins)


def win_rewards(states: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The game's "win" reward that the movers expect, given the `round_rewards` that they do."""
    seats = states["num_players"].max()
    rounds_left = states["rounds"] - states["round"] + 1
    chances, stakes = _chances_and_stakes(states["scores"][:, :seats], rounds_left, np)
    movers = (np.arange(len(states)), states["to_move"])
    expected = np.clip(chances[movers] + stakes[movers] * values, 0, 1)
    return (seats * expected - 1) / (seats - 1)


def _chances_and_stakes(
    totals: np.ndarray, rounds_left: np.ndarray, xp: ModuleType
) -> tuple[np.ndarray, np.ndarray]:
    """The chances as a round begins, and the gain in chances that a reward of 1 stands for."""
    chances = win_chances(totals, rounds_left, xp)
    fair = 1 / totals.shape[1]
    odds = xp.clip(chances, LONG_ODDS, 1 - LONG_ODDS)
    spread = ROUND_SPREAD * xp.sqrt(rounds_left.astype(float))[:, None] * abs(POINT_VALUE)
    return chances, xp.sqrt(odds * (1 - odds) * fair * (1 - fair)) / spread
