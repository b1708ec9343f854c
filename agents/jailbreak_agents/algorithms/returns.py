"""Generalised advantage estimation (Schulman et al., 2016) for seats that take turns."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from jailbreak_env.kernels.compile import kernel
from jailbreak_env.support.errors import brief


def advantages(
    seats: ArrayLike,
    values: ArrayLike,
    rewards: ArrayLike,
    terminated: ArrayLike,
    gae_lambda: float = 0.9,
    *,
    truncated: ArrayLike | None = None,
    bootstraps: ArrayLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the advantages of a rollout, along each seat's own decisions and undiscounted.

    A decision is credited with all that its seat is paid until that seat decides again, also on
    the others' moves. `seats` and `values` are from before each move, and `rewards`, `terminated`
    and `truncated` are what `Batch.step` returned for that move.

    Args:
        seats: `[steps, games]`, the seat that moved.
        values: `[steps, games]`, the reward that this seat expected from there on.
        rewards: `[steps, games, players]`, what the move paid each seat.
        terminated: `[steps, games]`, whether the move ended the game.
        gae_lambda: From 0, which trusts the seat's next value, to 1, which trusts its rewards.
        truncated: `[steps, games]`, whether the game was then cut short. By default none was.
        bootstraps: `[steps, games]`, the values from which earlier decisions bootstrap, such as
            those of the best moves in Q-learning. By default `values`.

    Returns:
        The advantages, as float32 `[steps, games]`. Add `values` to them to get the returns.
        And which decisions to learn from, as bool `[steps, games]`. Where the rollout ends or a
        game is truncated, each seat's last decision has no known outcome. It only serves as the
        bootstrap of the earlier ones, and has False here and an advantage of 0.
    """
    rewards = _numbers("rewards", rewards)
    if rewards.ndim != 3:
        raise ValueError(
            f"rewards must have the shape [steps, games, players], not {list(rewards.shape)}"
        )
    shape = rewards.shape[:2]
    players = rewards.shape[2]

    seats = _numbers("seats", seats, shape)
    if not np.isin(seats, np.arange(players)).all():
        raise ValueError(f"rewards has {players} players, so seats must be from 0 to {players - 1}")
    if not isinstance(gae_lambda, numbers.Real) or not 0 <= gae_lambda <= 1:
        raise ValueError(f"gae_lambda must be a number from 0 to 1, not {brief(gae_lambda)}")
    values = _numbers("values", values, shape)
    return _gae(
        seats.astype(np.int64),
        values,
        values if bootstraps is None else _numbers("bootstraps", bootstraps, shape),
        rewards,
        _flags("terminated", terminated, shape),
        np.zeros(shape, bool) if truncated is None else _flags("truncated", truncated, shape),
        float(gae_lambda),
    )


def _numbers(name: str, given: ArrayLike, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        array = np.array(np.asarray(given), np.float32, order="C")
    except (TypeError, ValueError, RuntimeError) as error:  # the last is torch's
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if shape is not None and array.shape != shape:
        raise ValueError(
            f"{name} must have the shape [steps, games], which is {list(shape)} for these rewards, "
            f"not {list(array.shape)}"
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, and holds NaN or an infinity")
    return array


def _flags(name: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = _numbers(name, given, shape)
    flags = array != 0
    if (array != flags).any():
        raise ValueError(f"{name} must hold only True and False, or 1 and 0")
    return flags


@kernel
def _gae(
    seats: np.ndarray,
    values: np.ndarray,
    bootstraps: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gae_lambda: float,
) -> tuple[np.ndarray, np.ndarray]:
    steps, games, players = rewards.shape
    estimates = np.zeros((steps, games), np.float32)
    usable = np.zeros((steps, games), np.bool_)
    for game in range(games):
        returns = np.full(players, np.nan)  # each seat's lambda-return from here on, if known
        for step in range(steps - 1, -1, -1):
            for seat in range(players):
                if truncated[step, game]:
                    returns[seat] = np.nan
                elif terminated[step, game]:
                    returns[seat] = 0
                returns[seat] += rewards[step, game, seat]
            mover = seats[step, game]
            if not np.isnan(returns[mover]):
                usable[step, game] = True
                estimates[step, game] = returns[mover] - values[step, game]
            returns[mover] = bootstraps[step, game] + gae_lambda * estimates[step, game]
    return estimates, usable
